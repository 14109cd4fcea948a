//go:build linux

package pid1

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

// rootTree is a file tree under construction. It reaches every mount point by descriptor, a name at a time,
// because parts of the tree were written by an earlier command and none of its symlinks may be followed.
type rootTree struct {
	stage  string // where the tree is mounted in the node's tree until it is entered
	fd     int
	user   control.Owner
	sealed []int // mounts that turn read-only when the tree is complete
	sent   []int // mounts that ferry has sent, in the order of their use
	// inFolder is set while mounting in a folder of the user's, where nothing may be replaced.
	inFolder bool
	notices  []string
	// unshared is as in control.Report.
	unshared []string
	// noted counts the folders that have met each outcome.
	noted map[string]int
}

// option is a file system's mount option.
type option struct{ name, value string } // with no value, a flag

func newRoot(stage string, user control.Owner) (*rootTree, error) {
	fd, err := freshTree("tmpfs", sys.PlainAttrs, option{"mode", "755"})
	if err != nil {
		return nil, err
	}
	err = unix.MoveMount(fd, "", unix.AT_FDCWD, stage, unix.MOVE_MOUNT_F_EMPTY_PATH)
	return &rootTree{stage: stage, fd: fd, user: user, sealed: []int{fd}, noted: map[string]int{}}, err
}

// staged returns a path to target, which must lie in a part that init made.
func (r *rootTree) staged(target string) string { return filepath.Join(r.stage, target) }

// bind shows the node's source, and all that is mounted in it, at target.
func (r *rootTree) bind(source, target string, attrs uint64) error {
	tree, err := sys.CloneTree(source, attrs)
	if err != nil {
		return err
	}
	defer sys.CloseFDs(tree)
	return r.attach(tree, target)
}

func (r *rootTree) addFresh(fsType, target string, attrs int, options ...option) error {
	tree, err := freshTree(fsType, attrs, options...)
	if err != nil {
		return err
	}
	defer sys.CloseFDs(tree)
	return r.attach(tree, target)
}

// addSealed mounts an empty folder that only init can add to.
func (r *rootTree) addSealed(target string) error {
	tree, err := freshTree("tmpfs", sys.PlainAttrs, option{"mode", "755"})
	if err != nil {
		return err
	}
	r.sealed = append(r.sealed, tree)
	return r.attach(tree, target)
}

// link makes a symlink, in place of whatever an earlier command has left there.
func (r *rootTree) link(destination, target string) error {
	parent, err := r.openFolder(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer sys.CloseFDs(parent)
	name := filepath.Base(target)
	if found, _ := os.Readlink(fdPath(parent, name)); found == destination {
		return nil
	}
	if err := r.clear(parent, name); err != nil {
		return err
	}
	return unix.Symlinkat(destination, parent, name)
}

// write makes a file that belongs to the command, in place of whatever an earlier command has left there.
func (r *rootTree) write(target, content string) error {
	parent, err := r.openFolder(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer sys.CloseFDs(parent)
	name := filepath.Base(target)
	if err := r.clear(parent, name); err != nil {
		return err
	}
	fd, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	defer sys.CloseFDs(fd)
	if _, err := unix.Write(fd, []byte(content)); err != nil {
		return err
	}
	return unix.Fchown(fd, r.user.UID, r.user.GID)
}

// clear removes name from parent, if it is there.
func (r *rootTree) clear(parent int, name string) error {
	if r.inFolder {
		return unix.EEXIST
	}
	if err := r.unlock(parent); err != nil {
		return err
	}
	switch err := unix.Unlinkat(parent, name, 0); err {
	case unix.EISDIR:
		return state.RemoveAll(fdPath(parent, name))
	case unix.ENOENT:
		return nil
	default:
		return err
	}
}

// unlock gives the command back its rights to a folder of its own, which an earlier command may have taken away.
func (r *rootTree) unlock(folder int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(folder, &stat); err != nil || r.inFolder || int(stat.Uid) != r.user.UID || stat.Mode&0o700 == 0o700 {
		return err
	}
	if err := unix.Fchmodat(folder, ".", stat.Mode&0o7777|0o700, 0); err != unix.EROFS {
		return err
	}
	return nil
}

// fdPath returns a path to what is open as fd or, with a name, to something in that folder.
func fdPath(fd int, name ...string) string {
	return filepath.Join("/proc/self/fd", strconv.Itoa(fd), filepath.Join(name...))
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
	defer sys.CloseFDs(point)
	return unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// openFile opens what is at target without following a symlink. If that is a folder or nothing, it makes an empty file.
func (r *rootTree) openFile(target string) (int, error) {
	parent, err := r.openFolder(filepath.Dir(target))
	if err != nil {
		return 0, err
	}
	defer sys.CloseFDs(parent)
	name := filepath.Base(target)
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if stat := new(unix.Stat_t); err == nil && unix.Fstat(fd, stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		sys.CloseFDs(fd)
		if err := r.clear(parent, name); err != nil {
			return 0, err
		}
		err = unix.ENOENT
	}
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
		sys.CloseFDs(parent)
	}
	return folder, err
}

// openChild opens a folder in parent. Where the sandbox may write, it replaces
// anything else of that name, and leaves both folders usable by the command.
// The node's own folders are read-only by now, and so cannot be changed.
func (r *rootTree) openChild(parent int, name string) (int, error) {
	if err := r.unlock(parent); err != nil {
		return 0, err
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	child, err := unix.Openat(parent, name, flags, 0)
	if err == unix.ENOTDIR || err == unix.ELOOP {
		if err := r.clear(parent, name); err != nil {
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

// freshTree returns a detached mount of a new file system.
func freshTree(fsType string, attrs int, options ...option) (int, error) {
	fs, err := unix.Fsopen(fsType, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer sys.CloseFDs(fs)
	for _, o := range append(options, option{"source", control.Marker}) {
		if o.value == "" {
			err = unix.FsconfigSetFlag(fs, o.name)
		} else {
			err = unix.FsconfigSetString(fs, o.name, o.value)
		}
		if err != nil {
			return 0, err
		}
	}
	if err := unix.FsconfigCreate(fs); err != nil {
		return 0, err
	}
	return unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, attrs)
}
