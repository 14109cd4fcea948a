package lending

// Settings is the Loan.For of a settings file that is written anew for each sandbox.
const Settings = "settings"

// A Loan is a file or folder of the node's that a sandbox shows.
type Loan struct {
	Path string
	// For names the toolchain or cache that it belongs to.
	For string
	// Writable says that the command can change its own copy of it.
	Writable bool
}
