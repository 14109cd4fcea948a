//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ownEtc holds the files that are mounted over those of /etc.
const ownEtc = ferryDir + "/etc"

const (
	plainAttrs    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnlyAttrs = plainAttrs | unix.MOUNT_ATTR_RDONLY
	deviceAttrs   = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC
)

// buildRoot assembles the sandbox's file tree and makes it the only one. It adds
// to the plan's notices.
func buildRoot(plan *blueprint) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	root, err := newRoot(plan.Stage, plan.Identity.Inside)
	if err != nil {
		return fmt.Errorf("mounting the root: %w", err)
	}
	if err := root.addFerry(); err != nil {
		return fmt.Errorf("mounting %s: %w", Program, err)
	}
	root.sent = plan.trees
	for _, m := range plan.Mounts {
		if err := root.add(m); err != nil {
			return fmt.Errorf("mounting %s: %w", m.Target, err)
		}
	}
	plan.notices = root.notices
	for name, content := range plan.Etc {
		if err := root.replaceEtc(name, content); err != nil {
			return fmt.Errorf("mounting /etc/%s: %w", name, err)
		}
	}
	if err := root.addDev(); err != nil {
		return fmt.Errorf("mounting /dev: %w", err)
	}
	if err := root.addProc(); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	if err := root.enter(); err != nil {
		return fmt.Errorf("entering the root: %w", err)
	}
	return nil
}

func (r *rootTree) add(m mount) error {
	r.inFolder = m.InFolder
	defer func() { r.inFolder = false }()
	switch m.Kind {
	case readOnly, writable, folderOf:
		if err := r.show(m); err != nil {
			return err
		}
		return r.mountCovers(m)
	case overlay:
		return r.addOverlay(m)
	case symlink:
		return r.link(m.Source, m.Target)
	case alias:
		return r.addAlias(m)
	case text:
		_ = r.write(m.Target, m.Source) // a toolchain says for itself what it lacks
		return nil
	default:
		if isFolder(m.Source) {
			return r.addSealed(m.Target)
		}
		return r.bind(os.DevNull, m.Target, readOnlyAttrs)
	}
}

func (m mount) attrs() uint64 {
	if m.Kind == writable || m.Writable {
		return plainAttrs
	}
	return readOnlyAttrs
}

// clone returns a detached mount of Source. Only ferry's own paths may end in a symlink.
func (m mount) clone() (int, error) {
	if m.Kind == folderOf || m.Kind == overlay {
		return cloneAt(unix.AT_FDCWD, m.Source, unix.AT_SYMLINK_NOFOLLOW, m.attrs())
	}
	return cloneTree(m.Source, m.attrs())
}

// show mounts Source at Target.
func (r *rootTree) show(m mount) (err error) {
	var tree int
	if m.Sent {
		tree, r.sent = r.sent[0], r.sent[1:]
	} else if tree, err = m.clone(); err != nil {
		return err
	}
	defer closeFDs(tree)
	return r.attach(tree, m.Target)
}

func (r *rootTree) addAlias(m mount) error {
	source, err := r.openFolder(m.Source)
	if err != nil {
		return err
	}
	defer closeFDs(source)
	tree, err := cloneAt(source, "", unix.AT_EMPTY_PATH, plainAttrs)
	if err != nil {
		return err
	}
	defer closeFDs(tree)
	return r.attach(tree, m.Target)
}

// addFerry mounts the marker that Inside looks for, with this program in it.
func (r *rootTree) addFerry() error {
	if err := r.addSealed(ferryDir); err != nil {
		return err
	}
	if err := os.Mkdir(r.staged(ownEtc), 0o755); err != nil {
		return err
	}
	if tree, ok := cloneProgram(r.user); ok {
		return r.attach(tree, Program)
	}
	running, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer func() { _ = running.Close() }()
	duplicate, err := os.OpenFile(r.staged(Program), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(duplicate, running)
	return errors.Join(err, duplicate.Close())
}

// cloneProgram returns a mount of the running binary, if that is still on disk
// and user may execute it. It saves a copy.
func cloneProgram(user Owner) (tree int, ok bool) {
	path, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return 0, false
	}
	if tree, err = cloneTree(path, readOnlyAttrs); err != nil {
		return 0, false
	}
	var running, found unix.Stat_t
	if unix.Stat("/proc/self/exe", &running) == nil && unix.Fstat(tree, &found) == nil &&
		running.Dev == found.Dev && running.Ino == found.Ino &&
		(found.Mode&0o555 == 0o555 || int(found.Uid) == user.UID && found.Mode&0o500 == 0o500) {
		return tree, true
	}
	closeFDs(tree)
	return 0, false
}

func (r *rootTree) replaceEtc(name, content string) error {
	own := r.staged(filepath.Join(ownEtc, name))
	if err := os.WriteFile(own, []byte(content), 0o644); err != nil {
		return err
	}
	err := r.bind(own, filepath.Join("/etc", name), readOnlyAttrs)
	if errors.Is(err, unix.EROFS) {
		return nil // the node has no such file to mount it on
	}
	return err
}

func (r *rootTree) addDev() error {
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		// Read-only keeps the node's device files from chmod and touch, not from writes.
		if err := r.bind("/dev/"+name, "/dev/"+name, deviceAttrs|unix.MOUNT_ATTR_RDONLY); err != nil {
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
	if err := r.addFresh("devpts", "/dev/pts", deviceAttrs, option{"ptmxmode", "666"}, option{"mode", "600"}); err != nil {
		return err
	}
	return r.addFresh("tmpfs", "/dev/shm", plainAttrs, option{"mode", "1777"})
}

func (r *rootTree) addProc() error {
	if err := r.addFresh("proc", "/proc", plainAttrs|unix.MOUNT_ATTR_NOEXEC); err != nil {
		return err
	}
	// No namespace covers the list of the user's kernel keys.
	if _, err := os.Stat(r.staged("/proc/keys")); os.IsNotExist(err) {
		return nil
	}
	return r.bind(os.DevNull, "/proc/keys", deviceAttrs|unix.MOUNT_ATTR_RDONLY)
}
