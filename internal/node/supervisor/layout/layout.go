//go:build linux

// Package layout plans what a sandbox shows beside its trees: the folders of
// --mount, the files of --file, and trees that have a place of their own.
package layout

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/tree"
)

// A Planner lays out one run's sandbox.
type Planner struct {
	Workspace *workspace.Workspace
	// FilesDir is where the content of --file is written.
	FilesDir string
	// StateDir is ferry's state on the node, which no mount may show.
	StateDir string
	// Notice takes a line for the user.
	Notice func(string)
}

// Binds returns the binds for a layout, outer ones first, and makes their mount points.
func (p Planner) Binds(layout protocol.Layout) ([]sandbox.Bind, error) {
	var binds, protected []sandbox.Bind
	for _, t := range p.Workspace.Trees {
		if t.Dest == "" {
			continue
		}
		if err := t.MakeApart(); err != nil {
			return nil, err
		}
		binds = append(binds, sandbox.Bind{Source: t.Path(), Target: t.Dest, Writable: true})
	}
	for i, file := range layout.Files {
		source := filepath.Join(p.FilesDir, strconv.Itoa(i))
		if err := writeFile(source, file); err != nil {
			return nil, err
		}
		binds = append(binds, sandbox.Bind{Source: source, Target: path.Join(protocol.WorkspaceDir, file.Dest)})
	}
	for _, mount := range layout.Mounts {
		source, err := p.findMount(mount.Path)
		if err != nil {
			return nil, err
		}
		bind := sandbox.Bind{Source: source, Target: path.Join(protocol.WorkspaceDir, mount.Name), Writable: mount.Writable}
		binds = append(binds, bind)
		if mount.Writable {
			protected = append(protected, p.protect(bind)...)
		}
	}
	for _, bind := range binds {
		info, err := os.Stat(bind.Source)
		if err != nil {
			return nil, err
		}
		if err := p.Workspace.MakeMountPoint(bind.Target, info.IsDir()); err != nil {
			return nil, err
		}
	}
	return append(binds, protected...), nil
}

func writeFile(path string, file protocol.File) error {
	mode := fs.FileMode(0o644)
	if file.Executable {
		mode = 0o755
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, file.Content, mode)
}

// findMount returns the real path of the folder that the user named.
func (p Planner) findMount(given string) (string, error) {
	full := given
	if rest, ok := strings.CutPrefix(given, "~/"); ok {
		home, _ := os.UserHomeDir()
		full = filepath.Join(home, rest)
	}
	real, err := filepath.EvalSymlinks(full + "/")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return "", fault.New(fault.Refused, "--mount: the node has no folder %q: %w; nothing was started", given, err).
			WithHint("a mount is a folder of the node's; --source copies one from here")
	}
	if own, _ := filepath.EvalSymlinks(p.StateDir); paths.Holds(real, own) || paths.Holds(own, real) {
		const text = "--mount: %q would show ferry's state, with the files of other runs; nothing was started"
		return "", fault.New(fault.Refused, text, given).WithHint("mount a folder that lies beside %s", own)
	}
	return real, nil
}

// protect returns the binds that keep a writable mount's metadata read-only, since
// programs outside the sandbox obey it. Each folder above such a path is bound onto
// itself, since a mount point cannot be renamed to make room for a forgery.
func (p Planner) protect(mount sandbox.Bind) (binds []sandbox.Bind) {
	writable := map[string]bool{}
	for _, name := range metadataIn(mount.Source) {
		real, err := filepath.EvalSymlinks(name)
		if err == nil && real != name && paths.Holds(mount.Source, name) {
			p.Notice(name + " is reached by a symlink, which the command could replace")
		}
		if err != nil || real == mount.Source || !paths.Holds(mount.Source, real) {
			continue
		}
		writable[real] = false
		for above := filepath.Dir(real); above != mount.Source; above = filepath.Dir(above) {
			if _, known := writable[above]; !known {
				writable[above] = true
			}
		}
	}
	for source, open := range writable {
		target := mount.Target + source[len(mount.Source):]
		binds = append(binds, sandbox.Bind{Source: source, Target: target, Writable: open})
	}
	slices.SortFunc(binds, func(a, b sandbox.Bind) int { return strings.Compare(a.Source, b.Source) })
	return slices.DeleteFunc(slices.Clone(binds), func(inner sandbox.Bind) bool {
		return slices.ContainsFunc(binds, func(outer sandbox.Bind) bool {
			return !outer.Writable && outer != inner && paths.Holds(outer.Source, inner.Source)
		})
	})
}

// metadataIn lists the metadata of the checkout at root and of its submodules,
// with the folders that .git files lead to. Some may not exist.
func metadataIn(root string) []string {
	names := []string{filepath.Join(root, ".git"), filepath.Join(root, ".agents"), filepath.Join(root, ".codex")}
	follow := func(from, pointer string) string {
		pointer = strings.TrimSpace(pointer)
		if filepath.IsAbs(pointer) {
			return filepath.Clean(pointer)
		}
		return filepath.Join(from, pointer)
	}
	if pointer, ok := strings.CutPrefix(readPointer(root, ".git"), "gitdir:"); ok {
		gitDir := follow(root, pointer)
		names = append(names, gitDir, follow(gitDir, readPointer(gitDir, "commondir")))
	}
	for line := range strings.Lines(readPointer(root, ".gitmodules")) {
		key, value, _ := strings.Cut(line, "=")
		module := filepath.Join(root, strings.Trim(value, " \t\r\n\""))
		if strings.TrimSpace(key) != "path" || module == root || !paths.Holds(root, module) {
			continue
		}
		if real, err := filepath.EvalSymlinks(module); err == nil && real == module {
			names = append(names, metadataIn(module)...)
		}
	}
	return names
}

// readPointer returns a small file's text, or "".
func readPointer(folder, name string) string {
	dir, err := tree.OpenDir(folder)
	if err != nil {
		return ""
	}
	defer dir.Close()
	return string(dir.ReadRules(name))
}
