//go:build linux

package container

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

// layOut makes what a container needs in the scratch folder, and returns all its mounts.
func (b *backend) layOut(config sandbox.Config, tools []sandbox.Bind) ([]engine.Mount, error) {
	program, err := installProgram(b.stateDir)
	if err != nil {
		return nil, err
	}
	ferryDir := sandbox.InitFolder(config.Scratch)
	if err := makeFerryDir(ferryDir); err != nil {
		return nil, err
	}
	writable, err := config.MakeWritableBinds(sandbox.GuestHome)
	if err != nil {
		return nil, err
	}
	etc, err := b.makeEtcFiles(ferryDir)
	if err != nil {
		return nil, err
	}
	binds := slices.Concat([]sandbox.Bind{{Source: ferryDir, Target: control.FerryDir}}, writable, etc)
	binds = append(binds, sandbox.Bind{Source: program, Target: protocol.Program})
	binds = slices.Concat(binds, config.FerryBinds(), b.driverBinds())
	for _, bind := range config.Layout {
		bind.Target = sys.ExpandHome(bind.Target, sandbox.GuestHome)
		binds = append(binds, bind)
	}
	return b.mountsOf(append(binds, tools...), config.Scratch)
}

// makeFerryDir makes the folder that a container has at /.ferry, with init's name for the program and the marker.
func makeFerryDir(dir string) error {
	if err := sys.MakeFolder(dir, 0o755); err != nil {
		return err
	}
	if err := os.Symlink(filepath.Base(protocol.Program), filepath.Join(dir, control.InitName)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, control.Marker), nil, 0o444)
}

// makeEtcFiles writes in dir the files that take the place of the container's own, and returns the binds that put them in /etc.
// The accounts stay if the image has the command's user, or if a root init will add it.
func (b *backend) makeEtcFiles(dir string) (binds []sandbox.Bind, err error) {
	var names []string
	if !b.needsRootInit() && !b.isImageUser() {
		names = append(names, "passwd", "group")
	}
	if !b.spec.Direct {
		names = append(names, "resolv.conf")
	}
	files := sandbox.GuestLogin(sandbox.GuestName, sandbox.GuestHome, engine.DefaultPath).EtcFiles(b.inside)
	for _, name := range names {
		source := filepath.Join(dir, name)
		if err := os.WriteFile(source, []byte(files[name]), 0o444); err != nil {
			return nil, err
		}
		if err := os.Chmod(source, 0o444); err != nil { // whatever the umask
			return nil, err
		}
		binds = append(binds, sandbox.Bind{Source: source, Target: "/etc/" + name})
	}
	return binds, nil
}

func errNoHostFolders(flag string) error {
	return fault.New(fault.Uncontained, "%s cannot be honoured, since the engine cannot see this machine's folders", flag).
		WithHint("send a copy with --source, or put the files in the image")
}

// mountsOf turns binds into an engine's mounts. It also makes the mount points that fall in the scratch folder: the
// engine cannot make one in a read-only mount, and elsewhere it would make one that belongs to root.
func (b *backend) mountsOf(binds []sandbox.Bind, scratch string) (mounts []engine.Mount, err error) {
	submounts := sys.ReadMounts()
	for _, bind := range binds {
		info, err := os.Stat(bind.Source)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(mounts, func(m engine.Mount) bool { return m.Target == bind.Target && m.Source == bind.Source }) {
			continue // two trees may share a history
		}
		var outer engine.Mount
		for _, m := range mounts {
			if paths.Holds(m.Target, bind.Target) && len(m.Target) > len(outer.Target) {
				outer = m
			}
		}
		if paths.Holds(scratch, outer.Source) {
			if err := b.makeMountPoint(outer.Source, strings.TrimPrefix(bind.Target, outer.Target), info.IsDir()); err != nil {
				return nil, fmt.Errorf("making a place for %s: %w", bind.Target, err)
			}
		}
		mounts = append(mounts, engine.Mount(bind))
		// An engine leaves the mounts within a read-only mount writable, so each is named too.
		for _, m := range submounts {
			inner := engine.Mount{Source: m.Point, Target: bind.Target + strings.TrimPrefix(m.Point, bind.Source)}
			if !bind.Writable && sys.Below(m.Point, bind.Source) && !slices.Contains(mounts, inner) {
				mounts = append(mounts, inner)
			}
		}
	}
	return mounts, nil
}

// makeMountPoint makes a folder or an empty file at path below top. It would follow symlinks, so top must be a folder
// that no command has written to.
func (b *backend) makeMountPoint(top, path string, folder bool) error {
	names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for i, name := range names {
		top = filepath.Join(top, name)
		if !folder && i == len(names)-1 {
			return os.WriteFile(top, nil, 0o444)
		}
		if state.Exists(top) {
			continue
		}
		if err := sys.MakeFolder(top, 0o755); err != nil {
			return err
		}
		if err := os.Lchown(top, b.host.UID, b.host.GID); err != nil {
			return err
		}
	}
	return nil
}

// imageVolumes returns the image's volumes, apart from those in whose place ferry has mounted something.
func (b *backend) imageVolumes(mounts []engine.Mount) (volumes []string) {
	for _, volume := range b.image.Volumes {
		volume = filepath.Clean(volume)
		if !slices.ContainsFunc(mounts, func(m engine.Mount) bool { return paths.Holds(m.Target, volume) }) {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}
