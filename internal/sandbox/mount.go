//go:build linux

package sandbox

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// rootTree is a file tree under construction. It reaches every mount point by
// descriptor, a name at a time, because parts of the tree were written by an
// earlier command and none of its symlinks may be followed.
type rootTree struct {
	stage  string // where the tree hangs in the node's meanwhile
	fd     int
	user   Owner
	sealed []int // mounts that turn read-only when the tree is complete
}

// option is a file system's mount option.
type option struct{ name, value string }

func newRoot(stage string, user Owner) (*rootTree, error) {
	fd, err := freshTree("tmpfs", plainAttrs, option{"mode", "755"})
	if err != nil {
		return nil, err
	}
	err = unix.MoveMount(fd, "", unix.AT_FDCWD, stage, unix.MOVE_MOUNT_F_EMPTY_PATH)
	return &rootTree{stage: stage, fd: fd, user: user, sealed: []int{fd}}, err
}

// staged returns a path to target, which must lie in a part that init made.
func (r *rootTree) staged(target string) string { return filepath.Join(r.stage, target) }

// bind shows the node's source, and all that is mounted in it, at target.
func (r *rootTree) bind(source, target string, attrs uint64) error {
	tree, err := cloneTree(source, attrs)
	if err != nil {
		return err
	}
	defer closeFDs(tree)
	return r.attach(tree, target)
}

func (r *rootTree) addFresh(fsType, target string, attrs int, options ...option) error {
	tree, err := freshTree(fsType, attrs, options...)
	if err != nil {
		return err
	}
	defer closeFDs(tree)
	return r.attach(tree, target)
}

// addSealed mounts an empty folder that only init can add to.
func (r *rootTree) addSealed(target string) error {
	tree, err := freshTree("tmpfs", plainAttrs, option{"mode", "755"})
	if err != nil {
		return err
	}
	r.sealed = append(r.sealed, tree)
	return r.attach(tree, target)
}

func (r *rootTree) link(destination, target string) error {
	parent, err := r.openFolder(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer closeFDs(parent)
	return unix.Symlinkat(destination, parent, filepath.Base(target))
}

// attach mounts tree at target, making the mount point if need be.
func (r *rootTree) attach(tree int, target string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	open := r.openFile
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		open = r.openFolder
	}
	point, err := open(target)
	if err != nil {
		return err
	}
	defer closeFDs(point)
	return unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// openFile opens what is at target, be it a symlink, or else a new empty file.
func (r *rootTree) openFile(target string) (int, error) {
	parent, err := r.openFolder(filepath.Dir(target))
	if err != nil {
		return 0, err
	}
	defer closeFDs(parent)
	name := filepath.Base(target)
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == unix.ENOENT {
		return unix.Openat(parent, name, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o444)
	}
	return fd, err
}

// openFolder opens target, making it and its parents if need be.
func (r *rootTree) openFolder(target string) (int, error) {
	folder, err := unix.FcntlInt(uintptr(r.fd), unix.F_DUPFD_CLOEXEC, 0)
	for name := range strings.FieldsFuncSeq(target, func(c rune) bool { return c == '/' }) {
		if err != nil {
			break
		}
		parent := folder
		folder, err = r.openChild(parent, name)
		closeFDs(parent)
	}
	return folder, err
}

// openChild opens a folder in parent. Where the sandbox may write, it replaces
// anything else of that name, and leaves both folders usable by the command.
// The node's own folders are read-only by now, and so cannot be changed.
func (r *rootTree) openChild(parent int, name string) (int, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(parent, &stat); err != nil {
		return 0, err
	}
	if int(stat.Uid) == r.user.UID && stat.Mode&0o700 != 0o700 {
		if err := unix.Fchmodat(parent, ".", stat.Mode&0o7777|0o700, 0); err != nil && err != unix.EROFS {
			return 0, err
		}
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	child, err := unix.Openat(parent, name, flags, 0)
	if err == unix.ENOTDIR || err == unix.ELOOP {
		if err := unix.Unlinkat(parent, name, 0); err != nil {
			return 0, err
		}
	} else if err != unix.ENOENT {
		return child, err
	}
	if err := unix.Mkdirat(parent, name, 0o755); err != nil {
		return 0, err
	}
	if err := unix.Fchownat(parent, name, r.user.UID, r.user.GID, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return 0, err
	}
	return unix.Openat(parent, name, flags, 0)
}

// enter makes the tree this namespace's root, and lets go of the node's.
func (r *rootTree) enter() error {
	for _, tree := range r.sealed {
		if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return err
		}
	}
	if err := unix.Fchdir(r.fd); err != nil {
		return err
	}
	// This stacks the old root on the new one, from where it is unmounted.
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	return unix.Chdir("/")
}

// cloneTree returns a detached copy of the mounts at source, with attrs set on all.
func cloneTree(source string, attrs uint64) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return 0, err
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attrs}); err != nil {
		closeFDs(tree)
		return 0, err
	}
	return tree, nil
}

// freshTree returns a detached mount of a new file system.
func freshTree(fsType string, attrs int, options ...option) (int, error) {
	fs, err := unix.Fsopen(fsType, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer closeFDs(fs)
	for _, o := range append(options, option{"source", markerSource}) {
		if err := unix.FsconfigSetString(fs, o.name, o.value); err != nil {
			return 0, err
		}
	}
	if err := unix.FsconfigCreate(fs); err != nil {
		return 0, err
	}
	return unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, attrs)
}
