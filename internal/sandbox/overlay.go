//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/state"
)

// Config.Layers has a folder for each overlay, named by what it lies over:
//
//	KEY/upper   what commands have changed
//	KEY/point   for one in a tree, a symlink whose text is its path inside

// addLayers gives each overlay its folders, and drops those of dependency
// folders that have changed or gone, or that a command has emptied.
func (plan *blueprint) addLayers(config Config) error {
	stale, nodeMounts := state.Names(config.Layers), sync.OnceValue(readMounts)
	for i := range plan.Mounts {
		m := &plan.Mounts[i]
		if m.Kind != overlay || config.Layers == "" {
			continue
		}
		m.Nested = slices.ContainsFunc(nodeMounts(), func(inner mounted) bool { return inner.point != m.Source && within(inner.point, m.Source) })
		key := state.Key(m.Source, m.Target, m.stamp)
		m.Upper, m.Work = filepath.Join(config.Layers, key, "upper"), filepath.Join(config.Scratch, "work-"+strconv.Itoa(i))
		if err := os.Mkdir(m.Work, 0o700); err != nil {
			return err
		}
		if at := slices.Index(stale, key); at >= 0 {
			stale = slices.Delete(stale, at, at+1)
			if !m.inTree() || !config.Relend && !m.emptied() {
				continue
			}
			plan.relent = true
			if err := dropLayer(config, key); err != nil {
				return err
			}
		}
		if err := plan.newLayer(m); err != nil {
			return err
		}
	}
	for _, key := range stale {
		point, err := os.Readlink(filepath.Join(config.Layers, key, "point"))
		if err != nil {
			continue // a cache's, which a later run may be lent again
		}
		if !slices.ContainsFunc(plan.Mounts, func(m mount) bool { return m.Target == point }) {
			config.awaitTrees()
			removeMountPoint(config.Workspace, point)
		}
		if err := dropLayer(config, key); err != nil {
			return err
		}
	}
	return nil
}

// dropLayer leaves it to be deleted after the run, when nobody waits.
func dropLayer(config Config, key string) error {
	return os.Rename(filepath.Join(config.Layers, key), filepath.Join(config.Scratch, key))
}

// emptied reports whether commands have removed all that an overlay had, and put
// nothing in its place. Names with a dot first are a tool's notes and caches.
func (m mount) emptied() bool {
	changes, _ := os.ReadDir(m.Upper)
	removed := map[string]bool{}
	for _, change := range changes {
		const whiteout = os.ModeCharDevice
		if strings.HasPrefix(change.Name(), ".") {
			continue
		} else if change.Type()&whiteout == 0 {
			return false
		}
		removed[change.Name()] = true
	}
	return len(removed) > 0 && !slices.ContainsFunc(state.Names(m.Source), func(name string) bool {
		return !removed[name] && !strings.HasPrefix(name, ".")
	})
}

func (plan *blueprint) newLayer(m *mount) error {
	if err := os.MkdirAll(m.Upper, 0o755); err != nil {
		return err
	}
	if m.inTree() {
		if err := os.Symlink(m.Target, filepath.Join(filepath.Dir(m.Upper), "point")); err != nil {
			return err
		}
	}
	if !plan.Identity.Switch {
		return nil
	}
	return os.Chown(m.Upper, plan.Identity.Host.UID, plan.Identity.Host.GID)
}

// removeMountPoint leaves no empty node_modules to pass for an installed one.
func removeMountPoint(workspace, point string) {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return
	}
	defer root.Close()
	name := strings.TrimPrefix(point, workspaceDir+"/")
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		_ = root.Remove(name) // if it holds anything, that is an earlier command's
	}
}

// addOverlay mounts Source read-only, and then an overlay on that. A command
// can do without either, so a failure is only a notice, unless it leaves a secret in sight.
func (r *rootTree) addOverlay(m mount) error {
	if err := r.show(m); err != nil {
		r.note(m.Source, "not lent", err)
		return nil
	}
	lower, err := r.openFolder(m.Target)
	if err == nil {
		defer closeFDs(lower)
		err = r.layOver(lower, m)
	}
	switch {
	case err == nil:
		return nil
	case m.Quiet:
	case m.Readable || unix.Unmount(fdPath(lower), unix.MNT_DETACH) != nil:
		r.note(m.Source, "lent read-only, not copy-on-write", err)
	default:
		r.note(m.Source, "not lent, for want of copy-on-write", err)
		return nil
	}
	return r.mountCovers(m)
}

// note names the first two folders with one fate, since a workspace may have hundreds.
func (r *rootTree) note(folder, fate string, why error) {
	const named = 2
	ending := fmt.Sprintf("%s: %v", fate, why)
	r.fates[ending]++
	switch count := r.fates[ending]; {
	case count <= named:
		r.notices = append(r.notices, folder+" is "+ending)
	case count == named+1:
		r.notices = append(r.notices, "so are more of the folders that `ferry plan` lists")
	}
}

var (
	errNotOurs   = errors.New("it is another user's or group's, or its file system cannot show it as the command's")
	errNested    = errors.New("something is mounted in it, which an overlay would not show")
	errNoOverlay = errors.New("the kernel makes no overlay of it with ferry's state folder; try a FERRY_HOME on ext4, XFS or Btrfs")
)

func (r *rootTree) layOver(lower int, m mount) error {
	if m.Nested {
		return errNested
	}
	// The kernel copies up no file whose owner the sandbox does not know.
	var stat unix.Stat_t
	if unix.Fstat(lower, &stat) != nil || int(stat.Uid) != r.user.UID || int(stat.Gid) != r.user.GID {
		return errNotOurs
	}
	// Descriptors stand for the paths, which may hold anything and be of any length.
	lowerLayers := fdPath(lower)
	if m.CoverLayer != "" {
		covers, err := unix.Open(m.CoverLayer, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return errNoOverlay
		}
		defer closeFDs(covers)
		lowerLayers = fdPath(covers) + ":" + lowerLayers
	}
	options := []option{{"lowerdir", lowerLayers}, {"userxattr", ""}, {"volatile", ""}}
	for name, folder := range map[string]string{"upperdir": m.Upper, "workdir": m.Work} {
		fd, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return errNoOverlay
		}
		defer closeFDs(fd)
		options = append(options, option{name, fdPath(fd)})
	}
	tree, err := freshTree("overlay", plainAttrs, options...)
	if err != nil {
		return errNoOverlay
	}
	defer closeFDs(tree)
	// With a work folder that it cannot use, the kernel makes the overlay read-only.
	var fs unix.Statfs_t
	if unix.Fstatfs(tree, &fs) != nil || fs.Flags&unix.ST_RDONLY != 0 {
		return errNoOverlay
	}
	return unix.MoveMount(tree, "", lower, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}
