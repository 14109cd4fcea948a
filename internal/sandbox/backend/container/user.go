//go:build linux

package container

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// user says who the commands in a container are.
type user struct {
	// host owns their files on the node, and inside is who they are in the container.
	host, inside sandbox.Owner
	// keepUser has rootless Podman map the node's user to inside.
	keepUser bool
	// adopted says that the user is the owner of a --mount, and perhaps root.
	adopted bool
}

// chooseUser picks the image's user if the node, which runs as me, can own and read that
// user's files. Otherwise it picks a user whose files the node can. e may be nil.
func chooseUser(me sandbox.Owner, image protocol.Account, e *engine.Engine) user {
	wanted := sandbox.Owner{UID: image.UID, GID: image.GID}
	rootless := e != nil && e.Rootless
	switch {
	case rootless && !e.Podman:
		return user{host: me} // rootless Docker maps only the container's root to the node's user
	case rootless && e.MapsUser && wanted.UID != 0:
		return user{host: me, inside: wanted, keepUser: true}
	case rootless || me.UID != 0:
		return user{host: me, inside: me, keepUser: rootless}
	case wanted.UID != 0:
		return user{host: wanted, inside: wanted}
	}
	spare := sandbox.Owner{UID: sandbox.SpareShortID, GID: sandbox.SpareShortID}
	return user{host: spare, inside: spare}
}

// chooseRoot is chooseUser for --user root. The node's user owns the files, which root can use whoever that is.
func chooseRoot(me sandbox.Owner, e *engine.Engine) user {
	if e != nil && e.Rootless {
		return user{host: me}
	}
	return user{host: me, inside: me}
}

func (b *backend) isRoot() bool { return protocol.IsRoot(b.spec.User) }

// mayBeRoot reports whether init starts a command as whichever user its caller names. It does not where the
// usual user is root only for want of another, since root's capabilities would then be those of every command.
func (b *backend) mayBeRoot() bool {
	return b.isRoot() || b.spec.AllowSudo || b.spec.User != "" && b.inside.UID != 0
}

// couldLeaveSetID reports whether a command could make a set-user-id file of another user's in a folder of the node's.
func (b *backend) couldLeaveSetID() bool {
	return b.adopted || b.mayBeRoot() && slices.ContainsFunc(b.spec.Mounts, func(m protocol.Mount) bool { return m.Writable })
}

// userNotices say so if the commands cannot have the id of the user that was asked for.
func (b *backend) userNotices() []string {
	if b.spec.User == "" || b.isRoot() || b.inside.UID == b.image.User.UID {
		return nil
	}
	return []string{fmt.Sprintf("%s has the id %d here instead of %d, since the node could not use its files otherwise; "+
		"if it must write to its own files in the image, use --user root", b.spec.User, b.inside.UID, b.image.User.UID)}
}

// groups returns the groups of the image's user, so that the command can use what that user can. Root's group is left
// out, since it would open the node's folders that are mounted.
func (b *backend) groups() (groups []int) {
	for _, gid := range slices.Concat([]int{b.image.User.GID}, b.image.User.Groups, b.deviceGroups()) {
		if gid != 0 && gid != b.inside.GID && !slices.Contains(groups, gid) {
			groups = append(groups, gid)
		}
	}
	return groups
}

func (b *backend) isImageUser() bool {
	return b.inside.UID == b.image.User.UID && b.image.User.Name != ""
}

func (b *backend) userName() string {
	switch {
	case b.isImageUser():
		return b.image.User.Name
	case b.isRoot() || b.inside.UID == 0:
		return "root"
	case b.spec.User != "":
		return cmp.Or(b.image.User.Name, sandbox.GuestName)
	}
	return sandbox.GuestName
}

// adoptMountOwner is for a node that runs as root, whose commands run as a user that owns none of its folders. An
// engine cannot map a folder's owner, so the command becomes the owner of a mount that it could not use otherwise.
func (b *backend) adoptMountOwner() error {
	if _, owner, closed := b.closedMount(); closed {
		b.host = owner
		b.inside = owner
		b.adopted = true
	}
	if mount, _, closed := b.closedMount(); closed {
		return fault.New(fault.Uncontained, "no one user of the container can use --mount %q and the other mounts", mount.Path).
			WithHint("give the folders one owner, or send it with --source")
	}
	return nil
}

// closedMount finds a mount that the command's user could not use as asked.
func (b *backend) closedMount() (_ protocol.Mount, owner sandbox.Owner, found bool) {
	for _, writable := range []bool{true, false} {
		for _, mount := range b.spec.Mounts {
			var stat unix.Stat_t
			// A mount that is missing is refused later, when the supervisor lays it out.
			if mount.Writable != writable || unix.Stat(sys.ExpandHome(mount.Path, os.Getenv("HOME")), &stat) != nil {
				continue
			}
			needed := uint32(unix.S_IROTH | unix.S_IXOTH)
			if writable {
				needed |= unix.S_IWOTH
			}
			if int(stat.Uid) != b.host.UID && stat.Mode&needed != needed {
				return mount, sandbox.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}, true
			}
		}
	}
	return protocol.Mount{}, sandbox.Owner{}, false
}
