//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// chooseUser picks the image's user where the node, which runs as me, can own
// and read that user's files, and else a user whose files it can.
func (c *containers) chooseUser(me Owner) {
	wanted := Owner{c.image.User.UID, c.image.User.GID}
	switch rootless := c.engine != nil && c.engine.Rootless; {
	case rootless && !c.engine.Podman:
		c.host, c.inside = me, Owner{} // every other user inside is a stranger outside
	case rootless && c.engine.MapsUser && wanted.UID != 0:
		c.host, c.inside, c.keepUser = me, wanted, true
	case rootless || me.UID != 0:
		c.host, c.inside, c.keepUser = me, me, rootless
	case wanted.UID != 0:
		c.host, c.inside = wanted, wanted
	default:
		spare := Owner{spareShortID, spareShortID}
		c.host, c.inside = spare, spare
	}
}

// groups lets the command into what the image's user shares with its groups.
// Root's group is left out, for the sake of the node's folders that are mounted.
func (c *containers) groups() (groups []int) {
	for _, gid := range append([]int{c.image.User.GID}, c.image.User.Groups...) {
		if gid != 0 && gid != c.inside.GID && !slices.Contains(groups, gid) {
			groups = append(groups, gid)
		}
	}
	return groups
}

func (c *containers) isImageUser() bool {
	return c.inside.UID == c.image.User.UID && c.image.User.Name != ""
}

func (c *containers) userName() string {
	if c.isImageUser() {
		return c.image.User.Name
	} else if c.inside.UID == 0 {
		return "root"
	}
	return guestName
}

// adoptMountOwner is for root, whose commands are a user that owns none of its
// folders. An engine cannot map a folder's owner, so the command becomes it.
func (c *containers) adoptMountOwner() error {
	if _, owner, closed := c.closedMount(); closed {
		c.host, c.inside, c.adopted = owner, owner, true
	}
	if mount, _, closed := c.closedMount(); closed {
		return fault.New(fault.Uncontained, "no one user of the container can use --mount %q and the other mounts", mount.Path).
			WithHint("give the folders one owner, or send it with --source")
	}
	return nil
}

// closedMount finds a mount that the command's user could not use as asked.
func (c *containers) closedMount() (_ protocol.Mount, owner Owner, found bool) {
	for _, writable := range []bool{true, false} {
		for _, mount := range c.spec.Mounts {
			var stat unix.Stat_t
			// Whoever lays the mount out refuses one that is missing.
			if mount.Writable != writable || unix.Stat(inRealHome(mount.Path), &stat) != nil {
				continue
			}
			needed := uint32(unix.S_IROTH | unix.S_IXOTH)
			if writable {
				needed |= unix.S_IWOTH
			}
			if int(stat.Uid) != c.host.UID && stat.Mode&needed != needed {
				return mount, Owner{int(stat.Uid), int(stat.Gid)}, true
			}
		}
	}
	return protocol.Mount{}, Owner{}, false
}

// inRealHome expands the "~/" of a path on the node.
func inRealHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}
