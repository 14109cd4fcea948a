package ferry

import (
	"io"
	"os"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/settings"
)

// Options describe a run. They are the flags of `ferry run`. One that is left
// unset takes its value from the FERRY_* variables and the config; lists add to those.
type Options struct {
	Command []string
	// Env passes variables: NAME=VALUE, or NAME for the value that it has here.
	Env []string
	// On is local, any, a node's name, role:NAME, ssh://HOST, or a comma list of those.
	On   string
	Name string

	// Ref sends that commit instead of the working tree. From goes on from that
	// run's result, with those of its options that are unset here. NoWorkspace leaves the checkout at home.
	Ref, From   string
	NoWorkspace bool
	// WithRefs names more branches and tags to send.
	WithRefs []string `json:",omitzero"`
	// History is auto, full, none or a number of commits.
	History string
	// MaxSize bounds the bytes of the files that are sent; 4 GiB by default.
	MaxSize int64
	// Include also sends ignored paths, one way. Withhold keeps more at home. Allow
	// lets withheld ones out and protected ones in. All are in gitignore syntax, with
	// braces as in a shell, or are paths: full ones, or from "~/", "./" or "../".
	Include, Withhold, Allow []string
	// NoProjectConfig is for code that is not yours. No .ferry.toml or .worktreeinclude
	// is read, and in a plain folder no .gitignore keeps a file home.
	NoProjectConfig *bool `json:",omitzero"`
	// Fresh starts in a new workspace, with none of an earlier run's caches.
	Fresh *bool

	// These lie beside the checkout in the sandbox. With NoWorkspace they still travel.
	Sources []Source
	Mounts  []Mount
	Files   []File
	Sync    []Sync
	// Track names folders of the image whose edits are part of the result. Those are always held.
	Track []string `json:",omitzero"`

	// Timeout is for each command; -1 is no limit, whatever the config says. Idle ends a
	// session that has had no command running, and nobody connected, for so long; an hour by default.
	Timeout, Idle time.Duration
	// Hold fetches the result and does not land it. Strict lands it only if the
	// checkout has not changed. Branch puts it on a new branch and touches no file.
	Hold, Strict *bool
	Branch       string
	// Out also brings home the ignored files that match. Its globs are as those of Include.
	Out []string `json:",omitzero"`
	// Detach returns as soon as the command has started.
	Detach bool
	// Check is a shell command that judges what the command has left.
	Check string

	Sandbox Sandbox
	Network Network
	Agent   Agent
	Tools   Tools

	Streams
}

// Source is one more tree, copied to /workspace/Name. Its changes come home too.
type Source struct {
	// Path is relative to the Client's Dir, as are the paths of a Mount, a File and
	// a Sync. The default for Name is its last part.
	Path, Name string
}

// Mount is a folder of the node's, bound at /workspace/Name with no copy.
// Nothing in it is withheld, and what is written to it is not held or undone.
type Mount struct {
	Path, Name string
	// Writable still leaves .git, .agents and .codex read-only.
	Writable bool
}

// File is one read-only file at Dest under /workspace, outside every source.
type File struct {
	// Path names the file to send. Without one, Content is sent.
	Path    string
	Content []byte
	Dest    string
}

// Sync is a folder outside the checkout that goes out and comes back. Dest is
// a path under /workspace, one that starts with "~/", or an absolute one. The
// default is Dir's own path, counted from the home folder if it lies there.
type Sync struct{ Dir, Dest string }

// Sandbox says what contains the command. What is zero is left to the config.
type Sandbox struct {
	// Kind is auto, ns, docker, podman or none. auto is an engine if there is an
	// Image, and else ns, the built-in sandbox.
	Kind string
	// Image is pulled if the engine lacks it.
	Image string
	// Build is a Dockerfile to build the image from, and Devcontainer takes the checkout's devcontainer.json.
	// BaseImage replaces the base of the default image, which ferry builds where an image is needed and none is named.
	Build, BaseImage string `json:",omitzero"`
	Devcontainer     *bool  `json:",omitzero"`
	// Entrypoint starts the image's entrypoint as a service beside the command.
	Entrypoint *bool
	// AllowSudo and CapAdd loosen a container: the command may become root in
	// it, or has those capabilities.
	AllowSudo *bool
	CapAdd    []string
	// Docker gives the command a rootless engine of its own, in the built-in sandbox. That loosens it too.
	Docker *bool `json:",omitzero"`
	// Services are compose files in the checkout, whose services run beside the command.
	Services []string
	// Memory, in bytes, CPUs and Pids are limits. One that cannot be enforced is an error.
	Memory int64
	CPUs   float64
	Pids   int
	// GPU is how many of the node's GPUs the sandbox has to itself, such as "1", or "all". "0" cancels the config's.
	GPU string `json:",omitzero"`
	// User is USER[:GROUP] of the image, and may be root. Workdir is where commands start. Runtime is the engine's, or a runtime class.
	User, Workdir, Runtime string `json:",omitzero"`
	// Disk is the bytes that a pod asks for; 8 GiB by default.
	Disk int64 `json:",omitzero"`
}

// Network says what the command may reach, and what may reach it.
type Network struct {
	// Allow lists rules: HOST[:PORT], *.DOMAIN, ADDRESS/BITS, packages, public,
	// direct, or none, which also cancels the config's and the agent's.
	Allow []string
	// Capture records whole requests and replies for [Client.Traffic].
	Capture *bool
	// UpstreamProxy is the URL of a proxy to go out through. UpstreamCA is a
	// file with more certificates to trust, such as that proxy's.
	UpstreamProxy, UpstreamCA string
	// Publish puts ports of the sandbox on this machine's loopback: [LOCAL:]PORT.
	// Forward does the reverse, for anything that this machine can reach:
	// [INSIDE:][HOST:]PORT or [INSIDE:]SOCKET. Both last only while a caller is attached.
	Publish, Forward []string
	// Advisory accepts a cluster that cannot keep the command from going around the proxy.
	Advisory *bool
}

// Agent says which agent the command is, and which keys it may use.
type Agent struct {
	// Profile is the name of one, or "none". The default is the command's name.
	Profile string
	// Keys are VAR@HOST[/PATH]. The command finds a placeholder in $VAR, which
	// becomes the key in its requests to that host. The key is the variable's
	// value in Options.Env or in this process, or comes from the config's key_command.
	Keys []string
	// MaxTokens stops the run once its models have read and written that many tokens, and holds
	// its edits. Each attempt has a count of its own. -1 is no limit, whatever the config says.
	MaxTokens int64
	// MCP names those of the agent's MCP servers that run on this machine, with the user's rights, and are relayed to the sandbox.
	MCP []string
}

// Tools says what the project needs beside its files. Relative paths start at the Client's Dir.
type Tools struct {
	// Setup is a shell command that runs first, in a new workspace and when a lockfile has changed.
	Setup string
	// Folders of the node's are lent read-only. One that starts with "~/" lies in its user's home.
	Folders []string
	// NoLend lends no package cache and no dependency folder. Toolchains are still lent.
	NoLend *bool
	// EnvFiles hold variables. Later ones beat earlier ones, and Options.Env beats them.
	// None of their values moves a key to another host, or allows one.
	EnvFiles []string
	// StandIns are PATH=FILE: FILE travels, one way, in the place of the withheld PATH.
	StandIns []string
}

// Streams connect the caller to a command. Any field may be nil.
type Streams struct {
	// Stdin is read only once the command has started, and a read may still be
	// waiting when it has ended. Without one the command's input is empty.
	Stdin io.Reader
	// If Stdout and Stderr are the same writer, the order of the two is kept.
	Stdout, Stderr io.Writer
	// Terminal gives the command a pty.
	Terminal *Terminal
	// Signals are passed on to the command. A second os.Interrupt kills it.
	Signals <-chan os.Signal
	// Leave detaches from the run, which goes on.
	Leave <-chan struct{}
}

// Terminal describes a command's pty, which is its stdin and stdout.
type Terminal struct {
	Size Size
	// Resize brings later sizes.
	Resize <-chan Size
	// PipeStderr keeps stderr off the pty.
	PipeStderr bool
	// Stopped, if set, lets Ctrl-Z stop the command. It is called after the output up to then, and must not wait.
	Stopped func()
	// Continue lets a stopped command go on: in the foreground of its pty, or after false in the background.
	Continue <-chan bool
	// Dropped, if set, sends an agent each image whose path is pasted in Stdin, and is told of each pasted file's fate.
	Dropped func(notice string)
}

// Size is a terminal's, in characters.
type Size = struct{ Rows, Cols uint16 }

func (o Options) values() settings.Values { return settings.Copy[settings.Values](o) }

func (s Streams) internal() call.Streams {
	return call.Streams{
		Stdin:    s.Stdin,
		Stdout:   s.Stdout,
		Stderr:   s.Stderr,
		Terminal: (*call.Terminal)(s.Terminal),
		Signals:  s.Signals,
		Leave:    s.Leave,
	}
}
