//go:build linux

package sandbox

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// porchIn returns the folder of the porch of a sandbox with that Config.Scratch.
// A container has it at /.ferry.
func porchIn(scratch string) string { return filepath.Join(scratch, "porch") }

// layOut makes, in the scratch folder, what a container needs, and returns its mounts.
func (c *containers) layOut(config Config, asked []Bind) ([]engine.Mount, error) {
	program, err := shelveProgram(c.stateDir)
	if err != nil {
		return nil, err
	}
	own := porchIn(config.Scratch)
	if err := errors.Join(makeOpenFolder(own, 0o755),
		os.Symlink(filepath.Base(Program), filepath.Join(own, InitName)), os.WriteFile(filepath.Join(own, markerSource), nil, 0o444)); err != nil {
		return nil, err
	}
	binds := []Bind{{Source: own, Target: ferryDir}, {config.Workspace, workspaceDir, true}, {config.Home, fallbackHome, true}}
	for _, target := range []string{"/tmp", "/var/tmp"} {
		source := filepath.Join(config.Scratch, strings.ReplaceAll(target[1:], "/", "-"))
		if err := makeOpenFolder(source, os.ModeSticky|0o777); err != nil {
			return nil, err
		}
		binds = append(binds, Bind{source, target, true})
	}
	if !c.needsSteward() && !c.isImageUser() {
		files := etcFiles(guestName, fallbackHome, "/bin/sh", c.inside)
		for _, name := range []string{"passwd", "group"} {
			source := filepath.Join(own, name)
			if err := errors.Join(os.WriteFile(source, []byte(files[name]), 0o444), os.Chmod(source, 0o444)); err != nil {
				return nil, err
			}
			binds = append(binds, Bind{Source: source, Target: "/etc/" + name})
		}
	}
	binds = append(append(binds, Bind{Source: program, Target: Program}), config.ReadOnly...)
	if config.Shown != "" {
		binds = append(binds, Bind{Source: config.Shown, Target: ShownDir})
	}
	return c.mountsOf(append(binds, asked...), config.Scratch)
}

// askedFor returns the binds that come of the user's flags, and the secrets that some of them cover.
func (c *containers) askedFor(config Config) (binds []Bind, findings []lent.Finding, err error) {
	for _, bind := range config.Layout {
		if rest, inHome := strings.CutPrefix(bind.Target, "~/"); inHome {
			bind.Target = filepath.Join(fallbackHome, rest)
		}
		binds = append(binds, bind)
	}
	var tools []Bind
	var folders []lent.Folder
	for _, folder := range config.Tools.Folders {
		if c.engine == nil {
			return nil, nil, errOffVolume("--tool")
		}
		folder = inRealHome(folder)
		source, ok := resolve(folder)
		if !ok || holdsAny(source, append(currentAccount().homes, c.stateDir)) || within(source, c.stateDir) || withinAny(folder, reservedFolders) {
			return nil, nil, fault.New(fault.Uncontained, "--tool %s cannot be lent to a container", folder).
				WithHint("name a folder of the node's that holds neither a home nor ferry's state")
		}
		tools = append(tools, Bind{Source: source, Target: folder})
		folders = append(folders, searchAs(source, lent.Own, config.Tools, currentAccount().homes))
	}
	if findings, err = config.search(folders); err != nil {
		return nil, nil, err
	}
	covers, err := coverTools(tools, findings, config.Scratch)
	return slices.Concat(binds, tools, covers), findings, err
}

// coverTools returns the mounts that hide the secrets in the folders of --tool.
func coverTools(tools []Bind, findings []lent.Finding, scratch string) (covers []Bind, err error) {
	for i, tool := range tools {
		c := coverer{source: tool.Source, target: tool.Target, dir: filepath.Join(scratch, "covers-"+strconv.Itoa(i))}
		more, err := c.cover(findings)
		if err != nil {
			return nil, err
		}
		// An engine refuses two mounts at one place, which a tool inside another would bring.
		covers = append(covers, slices.DeleteFunc(more, func(cover Bind) bool {
			return slices.ContainsFunc(slices.Concat(tools, covers), func(other Bind) bool { return other.Target == cover.Target })
		})...)
	}
	return covers, nil
}

func errOffVolume(flag string) error {
	return fault.New(fault.Uncontained, "%s cannot be honoured, since the engine cannot see this machine's folders", flag).
		WithHint("send a copy with --source, or put the files in the image")
}

func makeOpenFolder(path string, mode os.FileMode) error {
	return cmp.Or(os.Mkdir(path, 0o700), os.Chmod(path, mode))
}

// mountsOf also makes the mount points that fall in scratch. The engine cannot
// where that is read-only, and elsewhere would leave them to root.
func (c *containers) mountsOf(binds []Bind, scratch string) (mounts []engine.Mount, err error) {
	submounts := readMounts()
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
			if within(bind.Target, m.Target) && len(m.Target) > len(outer.Target) {
				outer = m
			}
		}
		if within(outer.Source, scratch) {
			if err := c.makePoint(outer.Source, strings.TrimPrefix(bind.Target, outer.Target), info.IsDir()); err != nil {
				return nil, fmt.Errorf("making a place for %s: %w", bind.Target, err)
			}
		}
		mounts = append(mounts, engine.Mount(bind))
		// An engine makes only the top of a read-only mount so.
		for _, m := range submounts {
			inner := engine.Mount{Source: m.point, Target: bind.Target + strings.TrimPrefix(m.point, bind.Source)}
			if !bind.Writable && m.point != bind.Source && within(m.point, bind.Source) && !slices.Contains(mounts, inner) {
				mounts = append(mounts, inner)
			}
		}
	}
	return mounts, nil
}

// makePoint is for a top that no command has been in.
func (c *containers) makePoint(top, path string, folder bool) error {
	names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for i, name := range names {
		top = filepath.Join(top, name)
		if !folder && i == len(names)-1 {
			return os.WriteFile(top, nil, 0o444)
		}
		if state.Exists(top) {
			continue
		}
		if err := cmp.Or(makeOpenFolder(top, 0o755), os.Lchown(top, c.host.UID, c.host.GID)); err != nil {
			return err
		}
	}
	return nil
}

// shelveProgram returns a copy of this program that an engine can mount and any user can run.
func shelveProgram(stateDir string) (string, error) {
	running, err := os.Open(ownProgram)
	if err != nil {
		return "", err
	}
	defer running.Close()
	info, err := running.Stat()
	if err != nil {
		return "", err
	}
	shelf := filepath.Join(stateDir, protocol.ProgramsDir)
	if path, _ := os.Readlink(ownProgram); filepath.Dir(path) == shelf && state.Exists(path) && info.Mode()&0o555 == 0o555 {
		return path, nil
	}
	stamp := state.Key(fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ino))
	path := filepath.Join(shelf, protocol.ProgramPrefix+stamp)
	// Clean-up goes by the time.
	if copied, err := os.Stat(path); err == nil && copied.Size() == info.Size() && os.Chtimes(path, time.Time{}, time.Now()) == nil {
		return path, nil
	}
	if file, err := elf.NewFile(running); err == nil && slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", fault.New(fault.Uncontained, "ferry's node program is not static, so it cannot run in a container").
			WithHint("build the one that FERRY_NODE names with CGO_ENABLED=0")
	}
	if err := os.MkdirAll(shelf, 0o700); err != nil {
		return "", err
	}
	duplicate, err := os.CreateTemp(shelf, protocol.ProgramPrefix+"*")
	if err != nil {
		return "", err
	}
	defer os.Remove(duplicate.Name())
	_, err = io.Copy(duplicate, running)
	if err := cmp.Or(err, duplicate.Chmod(0o755), duplicate.Sync(), duplicate.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(duplicate.Name(), path)
}
