//go:build linux

package control

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// A MountPlan is all that init needs to build a sandbox in new namespaces.
type MountPlan struct {
	Identity Identity
	// Stage is an empty folder of the node's, on which the new root is assembled.
	Stage string
	// Mounts has parents before their children.
	Mounts []Mount
	// Etc has, by name, the files that replace those in /etc.
	Etc  map[string]string
	Path []PathEntry
	// Subordinate has the first of the subordinate ids. It is set only in a sandbox that has an engine of its own.
	Subordinate Owner
}

// HasDocker reports whether the sandbox has an engine of its own.
func (p MountPlan) HasDocker() bool { return p.Subordinate != Owner{} }

// HasOverlays reports whether any of the mounts is copy-on-write.
func (p MountPlan) HasOverlays() bool {
	return slices.ContainsFunc(p.Mounts, func(m Mount) bool { return m.Kind == Overlay || m.Kind == Inherited })
}

// Identity says who the commands are on the node, and how they appear inside.
type Identity struct {
	Host, Inside Owner
	// Switch is set if init starts as root and must become Host.
	Switch bool
	// Groups are the further ones that commands get with Switch. Without it they keep the user's.
	Groups []int
}

// A PathEntry is a folder of the PATH as it was written, and free of symlinks. If Real is empty, init keeps it unchecked.
type PathEntry struct{ Written, Real string }

// A MountKind says what a Mount puts at its Target.
type MountKind int

// The kinds of mount.
const (
	ReadOnly   MountKind = iota // the node's Source, read-only
	Writable                    // the node's Source, writable
	UserFolder                  // a folder or file Source that the user has asked for, as with --mount
	Overlay                     // the node's Source, copy-on-write
	Symlink                     // a symlink to Source
	Alias                       // the sandbox's own path Source, a second time
	TextFile                    // a file whose content is Source
	Mask                        // something empty that hides the node's Source
	Inherited                   // an overlay of Upper, which is at Target already, over the node's Source
	Device                      // the node's device file Source
)

// A Mount is one step in building the sandbox's file tree.
type Mount struct {
	Kind           MountKind
	Source, Target string
	// Sent says that ferry has mounted Source with its owner changed, and sends init the descriptor.
	Sent bool
	// Writable applies to a UserFolder.
	Writable bool
	// InFolder says that Target lies in a UserFolder, where nothing may be replaced to make a mount point.
	InFolder bool

	// Upper takes an overlay's changes, and Work is the kernel's work folder for it.
	Upper, Work string
	// Between, if set, is a layer between Source and Upper.
	Between string
	// If no overlay can be made, Source is lent read-only if it is Readable. The user is told, unless Quiet is set.
	Readable, Quiet bool
	// Nested says that Source has mounts in it.
	Nested bool

	// Covers hide the secrets in Source. In an overlay, the folder CoverLayer does that.
	Covers     []Bind
	CoverLayer string

	// The rest is used only while the plan is made.

	// Stamp sums up the state of Source. When it changes, Upper is dropped.
	Stamp string
	// MapIfPrivate asks for the mount to be Sent if only its owner may read Source.
	MapIfPrivate bool
	// Required says that a Mask is needed, whatever is mounted around it.
	Required bool
}

// IsDependency reports whether m lends a dependency folder, which is an overlay in the workspace.
func (m Mount) IsDependency() bool {
	return m.Kind == Overlay && paths.Holds(protocol.WorkspaceDir, m.Target)
}

// AtOwnPath reports whether m shows something of the node's at the path that it has on the node.
func (m Mount) AtOwnPath() bool {
	return (m.Kind == ReadOnly || m.Kind == Overlay) && m.Source == m.Target && m.Source != ""
}

// Clone returns a detached mount of Source. A symlink at the end of Source is followed only in ferry's own paths.
func (m Mount) Clone() (int, error) {
	attrs := uint64(sys.ReadOnlyAttrs)
	if m.Kind == Writable || m.Writable {
		attrs = sys.PlainAttrs
	}
	if m.Kind == UserFolder || m.Kind == Overlay {
		return sys.CloneAt(unix.AT_FDCWD, m.Source, unix.AT_SYMLINK_NOFOLLOW, attrs)
	}
	return sys.CloneTree(m.Source, attrs)
}
