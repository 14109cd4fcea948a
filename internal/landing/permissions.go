package landing

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
)

// choosePermissions fills in the permissions and owner of what s writes. Host
// is the nearest existing folder above it.
func (t *task) choosePermissions(s *step, host state) {
	now, after := s.Before, &s.After
	landed := t.record.Paths[s.Path]
	switch {
	case !after.Exists():
	case t.undo && landed.Before.Exists() && (!now.Mode.IsFile() || !after.Mode.IsFile() ||
		now.Perm == landed.After.Perm && after.Mode == landed.Before.Mode):
		after.Perm = landed.Before.Perm
		after.UID = landed.Before.UID
		after.GID = landed.Before.GID
	case now.Mode.IsFile() && after.Mode.IsFile():
		// As when a file is written in place, setuid and setgid do not pass to new bytes.
		after.Perm = now.Perm & 0o777
		after.UID = now.UID
		after.GID = now.GID
		if now.Mode != after.Mode {
			after.Perm = withExecutable(after.Perm, after.Mode == object.Executable)
		}
	default:
		s.obeysUmask = true
		after.Perm = 0o777
		after.UID = uint32(os.Geteuid())
		after.GID = uint32(os.Getegid())
		switch after.Mode {
		case object.File:
			after.Perm = 0o666
		case object.Folder:
			after.Perm |= host.Perm & unix.S_ISGID
		}
		// Root lands on behalf of whoever owns the folder.
		if after.UID == 0 {
			after.UID = host.UID
			after.GID = host.GID
		} else if alwaysInheritsGroup || host.Perm&unix.S_ISGID != 0 {
			after.GID = host.GID
		}
	}
	after.Perm &^= t.Denied[s.Path]
}

// withExecutable lets those execute who may read, or nobody.
func withExecutable(perm uint32, executable bool) uint32 {
	if executable {
		return perm | perm&0o444>>2 | 0o100
	}
	return perm &^ 0o111
}

// setOwnerAndMode gives a staged file, symlink or folder the owner and permissions of
// want, as far as this user and this filesystem can, and returns what it got.
func (f files) setOwnerAndMode(slot place, want state, obeysUmask bool) (state, error) {
	got, err := lstat(slot)
	if err != nil {
		return got, err
	}
	if got.UID != want.UID || got.GID != want.GID {
		// One who may not give a file away may still choose its group.
		for _, uid := range []int{int(want.UID), -1} {
			err = f.syscall("chown", slot.name, func() error {
				return unix.Fchownat(int(slot.in), slot.name, uid, int(want.GID), unix.AT_SYMLINK_NOFOLLOW)
			})
			if !isRefused(err) {
				break
			}
		}
		if err != nil && !isRefused(err) {
			return got, err
		}
	}
	perm := want.Perm
	if obeysUmask {
		perm = got.Perm&0o777 | want.Perm&unix.S_ISGID
	}
	if want.Mode != object.Symlink && perm != got.Perm {
		err := f.syscall("chmod", slot.name, func() error { return unix.Fchmodat(int(slot.in), slot.name, perm, 0) })
		if err != nil && !isRefused(err) {
			return got, err
		}
	}
	got, err = lstat(slot)
	got.ID = want.ID
	return got, err
}

func isRefused(err error) bool { return os.IsPermission(err) || isUnsupported(err) }

// copyAttributes passes a file's extended attributes, and with them its Linux
// ACL, on to its successor where it can. Those that vouch for or encode the
// old bytes stay behind.
func copyAttributes(from place, to *os.File) {
	old, err := from.openFile()
	if err != nil {
		return
	}
	defer func() { _ = old.Close() }()
	if size, err := unix.Flistxattr(int(old.Fd()), nil); err != nil || size == 0 {
		return
	}
	buffer := make([]byte, 64<<10)
	size, err := unix.Flistxattr(int(old.Fd()), buffer)
	if err != nil {
		return
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		switch name {
		case "", "security.capability", "security.ima", "security.evm", "com.apple.decmpfs", "com.apple.ResourceFork":
			continue
		}
		if size, err := unix.Fgetxattr(int(old.Fd()), name, buffer); err == nil {
			_ = unix.Fsetxattr(int(to.Fd()), name, buffer[:size], 0)
		}
	}
}
