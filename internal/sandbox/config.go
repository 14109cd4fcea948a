package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/gpu"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// InitName is the argv[0] with which a back end starts init. A program that uses
// a Backend must look for it before it does anything else, and call pid1.Main.
const InitName = control.InitName

// These types also travel to init.
type (
	// Owner is a user and a group.
	Owner = control.Owner
	// Bind shows the node's file or folder Source at Target inside.
	Bind = control.Bind
	// Size is a terminal's size in characters.
	Size = control.Size
)

// Config says what a sandbox shows beside the system folders.
type Config struct {
	// Run is the id of the run that the sandbox is for.
	Run string

	// Workspace is writable at /workspace, and Home at the user's usual $HOME.
	// Both must belong to the back end's Traits.Host. What they hold is not trusted.
	Workspace, Home string

	// Scratch is an empty folder for /tmp and for the back end's own files. The caller deletes it after Close.
	Scratch string

	// Lasts asks that a container stay when it has stopped. The caller then removes it, through container.Remains.
	Lasts bool

	// ReadOnly has targets under /.ferry/. Its sources may lie in hidden
	// folders, and must be readable by Traits.Host.
	ReadOnly []Bind

	// Layout is mounted in order, outer ones first. A target lies under
	// /workspace, or starts with "~/".
	Layout []Bind

	// Shown, if set, is a folder that is read-only at protocol.ShownDir. Files may be
	// added to it at any time. The folder and its files must be readable by all.
	Shown string

	// GPUs has the devices and the driver's files that the sandbox shows.
	GPUs gpu.Grant

	// GitDirs are the trees' .git folders on the node. Their settings name paths inside
	// the sandbox, so a kind that cannot show things at those paths rewrites them.
	GitDirs []string

	// Filled is closed once the trees are written. Nil means that they already are.
	Filled <-chan struct{}

	// Hide lists paths that stay out of sight even under a system or lent folder.
	// The real home, Workspace, Home and Scratch need not be listed.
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
	// ResetDependencies drops what earlier commands wrote to the dependency folders.
	ResetDependencies bool
	// Inherited are the folders that a kind with Traits.Overlays shows over what earlier runs have built.
	Inherited []Inherited

	// DockerStore is a folder, kept with the workspace, for the images of the sandbox's own engine, if it has one.
	DockerStore string

	// Search finds the secrets in lent folders. The default remembers nothing of earlier runs.
	Search lent.Search
	// AnnounceKept has the sandbox's Notices name what that search keeps from the command.
	AnnounceKept bool
}

// An Inherited folder is an overlay whose upper layer lies in the workspace, the home or Config.Layers.
type Inherited struct {
	// Lower and Upper are paths on the node. Nothing is shown once Upper is not the folder with that Inode.
	Lower, Upper string
	Inode        uint64
	// Target is Upper's path inside, which may start with "~/". It is empty for the layer of a lent folder.
	Target string
}

// AwaitTrees returns once the trees in the workspace are written.
func (c Config) AwaitTrees() {
	if c.Filled != nil {
		<-c.Filled
	}
}

// FerryBinds returns what every kind of sandbox shows under /.ferry, beside the program.
func (c Config) FerryBinds() []Bind {
	binds := slices.Clone(c.ReadOnly)
	if c.Shown != "" {
		binds = append(binds, Bind{Source: c.Shown, Target: protocol.ShownDir})
	}
	for _, file := range c.GPUs.Driver {
		binds = append(binds, Bind{Source: file.Source, Target: file.Target})
	}
	return binds
}

// MakeWritableBinds returns the binds of the folders that a command may write to: the workspace,
// the private home at home, /tmp and /var/tmp. It makes the last two in Scratch.
func (c Config) MakeWritableBinds(home string) ([]Bind, error) {
	binds := []Bind{
		{Source: c.Workspace, Target: protocol.WorkspaceDir, Writable: true},
		{Source: c.Home, Target: home, Writable: true},
	}
	for _, target := range []string{"/tmp", "/var/tmp"} {
		source := filepath.Join(c.Scratch, strings.ReplaceAll(target[1:], "/", "-"))
		if err := sys.MakeFolder(source, os.ModeSticky|0o777); err != nil {
			return nil, err
		}
		binds = append(binds, Bind{Source: source, Target: target, Writable: true})
	}
	return binds, nil
}
