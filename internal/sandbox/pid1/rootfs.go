//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// buildRoot assembles the sandbox's file tree and makes it the only one. It returns the report about overlays.
func buildRoot(plan control.MountPlan, sent []int) (*control.Report, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("making mounts private: %w", err)
	}
	root, err := newRoot(plan.Stage, plan.Identity.Inside)
	if err != nil {
		return nil, fmt.Errorf("mounting the root: %w", err)
	}
	if err := root.addFerry(); err != nil {
		return nil, fmt.Errorf("mounting %s: %w", protocol.Program, err)
	}
	root.sent = sent
	for _, m := range plan.Mounts {
		if err := root.add(m); err != nil {
			return nil, fmt.Errorf("mounting %s: %w", m.Target, err)
		}
	}
	for name, content := range plan.Etc {
		if err := root.replaceEtc(name, content); err != nil {
			return nil, fmt.Errorf("mounting /etc/%s: %w", name, err)
		}
	}
	if err := root.addDev(); err != nil {
		return nil, fmt.Errorf("mounting /dev: %w", err)
	}
	if err := root.addProc(); err != nil {
		return nil, fmt.Errorf("mounting /proc: %w", err)
	}
	if err := root.enter(); err != nil {
		return nil, fmt.Errorf("entering the root: %w", err)
	}
	return &control.Report{Notices: root.notices, Unshared: root.unshared}, nil
}

func (r *rootTree) add(m control.Mount) error {
	r.inFolder = m.InFolder
	defer func() { r.inFolder = false }()
	switch m.Kind {
	case control.ReadOnly, control.Writable, control.UserFolder:
		if err := r.show(m); err != nil {
			return err
		}
		return r.mountCovers(m)
	case control.Overlay:
		return r.addOverlay(m)
	case control.Inherited:
		r.addInherited(m)
		return nil
	case control.Device:
		return r.bind(m.Source, m.Target, sys.DeviceAttrs|unix.MOUNT_ATTR_RDONLY)
	case control.Symlink:
		return r.link(m.Source, m.Target)
	case control.Alias:
		return r.addAlias(m)
	case control.TextFile:
		_ = r.write(m.Target, m.Source) // without its settings file, a toolchain explains what it lacks
		return nil
	default:
		if paths.IsFolder(m.Source) {
			return r.addSealed(m.Target)
		}
		return r.addEmptyFile(m.Target)
	}
}

// addEmptyFile mounts a file that reads as empty. /dev/null would not, on a mount that allows no devices.
func (r *rootTree) addEmptyFile(target string) error {
	empty := r.staged(filepath.Join(control.OwnEtc, "empty"))
	if err := os.WriteFile(empty, nil, 0o644); err != nil {
		return err
	}
	return r.bind(empty, target, sys.ReadOnlyAttrs)
}

// show mounts Source at Target.
func (r *rootTree) show(m control.Mount) (err error) {
	var tree int
	if m.Sent {
		tree = r.sent[0]
		r.sent = r.sent[1:]
	} else if tree, err = m.Clone(); err != nil {
		return err
	}
	defer sys.CloseFDs(tree)
	return r.attach(tree, m.Target)
}

func (r *rootTree) addAlias(m control.Mount) error {
	source, err := r.openFolder(m.Source)
	if err != nil {
		return err
	}
	defer sys.CloseFDs(source)
	tree, err := sys.CloneAt(source, "", unix.AT_EMPTY_PATH, sys.PlainAttrs)
	if err != nil {
		return err
	}
	defer sys.CloseFDs(tree)
	return r.attach(tree, m.Target)
}

// addFerry mounts /.ferry, by which sandbox.Inside knows a sandbox, and puts this program in it.
func (r *rootTree) addFerry() error {
	if err := r.addSealed(control.FerryDir); err != nil {
		return err
	}
	if err := os.Mkdir(r.staged(control.OwnEtc), 0o755); err != nil {
		return err
	}
	if tree, ok := cloneProgram(r.user); ok {
		return r.attach(tree, protocol.Program)
	}
	running, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer func() { _ = running.Close() }()
	duplicate, err := os.OpenFile(r.staged(protocol.Program), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(duplicate, running)
	return errors.Join(err, duplicate.Close())
}

// cloneProgram returns a mount of the running binary, if that is still on disk
// and user may execute it. It saves a copy.
func cloneProgram(user control.Owner) (tree int, ok bool) {
	path, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return 0, false
	}
	if tree, err = sys.CloneTree(path, sys.ReadOnlyAttrs); err != nil {
		return 0, false
	}
	var running, found unix.Stat_t
	if unix.Stat("/proc/self/exe", &running) == nil && unix.Fstat(tree, &found) == nil &&
		running.Dev == found.Dev && running.Ino == found.Ino &&
		(found.Mode&0o555 == 0o555 || int(found.Uid) == user.UID && found.Mode&0o500 == 0o500) {
		return tree, true
	}
	sys.CloseFDs(tree)
	return 0, false
}

// replaceEtc mounts a file with content over the node's file of that name in /etc.
func (r *rootTree) replaceEtc(name, content string) error {
	own := r.staged(filepath.Join(control.OwnEtc, name))
	if err := os.WriteFile(own, []byte(content), 0o644); err != nil {
		return err
	}
	err := r.bind(own, filepath.Join("/etc", name), sys.ReadOnlyAttrs)
	if errors.Is(err, unix.EROFS) {
		return nil // the node has no such file to mount it on
	}
	return err
}

func (r *rootTree) addDev() error {
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		// Read-only keeps the node's device files from chmod and touch, not from writes.
		if err := r.bind("/dev/"+name, "/dev/"+name, sys.DeviceAttrs|unix.MOUNT_ATTR_RDONLY); err != nil {
			return err
		}
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2", "ptmx": "pts/ptmx",
	} {
		if err := r.link(target, "/dev/"+name); err != nil {
			return err
		}
	}
	if err := r.addFresh("devpts", "/dev/pts", sys.DeviceAttrs, option{"ptmxmode", "666"}, option{"mode", "600"}); err != nil {
		return err
	}
	return r.addFresh("tmpfs", "/dev/shm", sys.PlainAttrs, option{"mode", "1777"})
}

func (r *rootTree) addProc() error {
	if err := r.addFresh("proc", "/proc", sys.PlainAttrs|unix.MOUNT_ATTR_NOEXEC); err != nil {
		return err
	}
	// /proc/keys lists the user's kernel keys, whatever the namespace.
	if _, err := os.Stat(r.staged("/proc/keys")); os.IsNotExist(err) {
		return nil
	}
	return r.bind(os.DevNull, "/proc/keys", sys.DeviceAttrs|unix.MOUNT_ATTR_RDONLY)
}

// mountCovers hides the secrets in a folder that is shown read-only.
func (r *rootTree) mountCovers(m control.Mount) error {
	for _, cover := range m.Covers {
		err := r.bind(cover.Source, cover.Target, sys.ReadOnlyAttrs)
		// EROFS says that the secret has gone since the search, so that a mount point would have to be made.
		if err != nil && err != unix.EROFS && !r.isClosed(cover.Target) {
			return fmt.Errorf("covering %s: %w", cover.Target, err)
		}
	}
	return nil
}

// isClosed reports whether even init may not enter a folder above target, so that no command can.
func (r *rootTree) isClosed(target string) bool {
	_, err := os.Lstat(r.staged(target))
	return errors.Is(err, fs.ErrPermission)
}
