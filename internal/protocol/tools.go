package protocol

// Tools says what a sandbox is lent, and how it is set up. A path of the
// node's may start with "~/".
type Tools struct {
	// Setup is a shell command that runs before the command, when it is due.
	Setup string
	// Locks sums up the project's lockfiles. Setup is due when it changes.
	Locks string
	// SetupScripts has the ids of the scripts that Setup names. It is due when they change, too.
	SetupScripts []string

	// Folders are lent read-only, and the run is refused if one cannot be.
	Folders []string
	// Toolchains are the user's additions to the table.
	Toolchains []Toolchain
	// Languages choose the package caches, and Pins names the version files that were sent.
	Languages, Pins []string
	// Offline says that neither the command nor a set-up can reach a package registry.
	Offline bool
	// Installs makes the folders that tools are installed in copy-on-write, whatever the Languages.
	Installs bool
	// Allow has the user's globs for secrets that the command may read, in lent folders outside the Checkouts.
	Allow []string

	// Local says that the node is home itself, whose environment it has.
	Local bool
	// Checkouts are set only then.
	Checkouts []Checkout
	// Pointers are home's variables that name only paths. The command gets those that lead to what it is shown.
	Pointers []string
}

// A Toolchain is lent as far as a node has it.
type Toolchain struct {
	Name string
	// Lend is read-only and Caches are copy-on-write. Hide is masked in both.
	Lend, Caches, Hide []string
}

// A Checkout is the folder at home that a Tree is a copy of.
type Checkout struct {
	Tree, Path string
	// Dependencies are the ignored folders to lend, as paths in the Tree.
	Dependencies []string
	// Stamp changes when a package manager has changed any of them.
	Stamp string
	// Withhold and Allow are the user's globs for the Tree.
	Withhold, Allow []string
}

// ToolsReport says what a command may have missed.
type ToolsReport struct {
	// Hidden has a program or library of the node's that the sandbox did not
	// show as its Path, and the flag that lends it as its Reason. Or it has a
	// lent folder that was in the command's way, and NoLendFlag.
	Hidden []Note
	Kept   Kept
	// Evidence is from the node alone. Home adds to Hidden what it makes of that.
	Evidence Evidence
}

// Kept names the secrets in lent folders, by their paths on the node and the rules that found them.
type Kept struct{ Withheld, Masked []Note }

// NoLendFlag turns off the lending of caches and dependency folders.
const NoLendFlag = "--no-lend"

// ToolsProbe asks a node about its tools.
type ToolsProbe struct {
	// Tools are those of a run. The versions of its Languages' programs are wanted too.
	Tools Tools
}

// ToolsStatus answers a ToolsProbe.
type ToolsStatus struct {
	// Versions has, by name, the programs that the node has.
	Versions map[string]string
	// Lent names the toolchains and caches that a run would get.
	Lent []string
	// Notices say what cannot be lent as it should be.
	Notices []string
}
