// Package sandbox contains commands in Linux namespaces, with nothing to
// install. If it cannot contain them in full it refuses to start.
//
// [Start] runs this program again, in new namespaces, as [InitName]. That
// process builds the file tree, gives up every privilege and stays on as
// process 1, where it starts each command that [Sandbox.Run] asks for. The
// sandbox ends with [Sandbox.Close], or with the process that started it.
package sandbox

import (
	"os"

	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/protocol"
)

const (
	// InitName is the argv[0] at which a program that calls Start must call
	// Init, before it does anything else.
	InitName = "ferry-init"

	// Program is where the running binary lies inside, read-only.
	Program = ferryDir + "/ferry-node"

	// ShownDir is where Config.Shown lies inside.
	ShownDir = ferryDir + "/run"

	ferryDir     = "/.ferry"
	workspaceDir = "/workspace"
)

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Bind shows the node's file or folder Source at Target inside.
type Bind struct {
	Source, Target string
	Writable       bool
}

// Config says what a sandbox shows beside the system folders.
type Config struct {
	// Run is the id of the run that the sandbox is for.
	Run string

	// Workspace is writable at /workspace, and Home at the user's usual $HOME.
	// Both must belong to the host owner that Identity returns. What they hold
	// is not trusted.
	Workspace, Home string

	// Scratch is an empty folder that backs /tmp. The caller deletes it after Close.
	Scratch string

	// ReadOnly has targets under /.ferry/. Its sources may lie in hidden
	// folders, and must be readable by the host owner.
	ReadOnly []Bind

	// Layout is mounted in order, outer ones first. A target lies under
	// /workspace, or starts with "~/".
	Layout []Bind

	// Shown, if set, is a folder that is read-only at ShownDir. Files may be
	// added to it at any time. They and it must be readable by all.
	Shown string

	// GitDirs are the trees' .git folders on the node. They name paths inside,
	// which a kind that cannot show things at those paths rewrites.
	GitDirs []string

	// Filled is closed once the trees are written. Nil means that they are.
	Filled <-chan struct{}

	// Hide lists paths that stay out of sight even under a system or lent
	// folder. The real home and the three folders above need not be listed.
	Hide []string

	// Path is the PATH that toolchains are taken from.
	Path string

	// Tools says what else is lent.
	Tools protocol.Tools

	// Variables are the login shell's settings for toolchains.
	Variables []string

	// Layers is a folder, kept with the workspace, for what commands write to
	// lent folders. Without it nothing is lent copy-on-write.
	Layers string
	// Relend drops those of the dependency folders.
	Relend bool

	// Search finds the secrets in lent folders. The default remembers nothing of earlier runs.
	Search lent.Search
	// AnnounceKept has the sandbox's Notices name what that search keeps from the command.
	AnnounceKept bool
}

// Command is a program to run inside.
type Command struct {
	// Args[0] is looked up inside, in the PATH of Env. Env is the whole environment.
	Args, Env []string

	// Dir is a path inside. Empty means /workspace.
	Dir string

	// A nil stream is the pty, or /dev/null without one. The caller may close
	// its files once Run returns. Prefer pipes: any other file can be opened
	// anew through /dev/fd with just the rights that the host owner has to it.
	Stdin, Stdout, Stderr *os.File

	// Terminal, if set, gives the command a new controlling terminal of that size.
	Terminal *Size
}

// Size is a terminal's size in characters.
type Size struct{ Rows, Cols uint16 }
