//go:build linux

package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/tree"
)

// layOut returns the binds for mounts, files and trees that have a place of
// their own, and makes their mount points.
func (r *run) layOut(layout protocol.Layout) (binds []sandbox.Bind, err error) {
	for _, t := range r.workspace.Trees {
		if t.Dest != "" {
			binds, err = append(binds, sandbox.Bind{Source: t.Path(), Target: t.Dest, Writable: true}), errors.Join(err, t.MakeApart())
		}
	}
	for i, file := range layout.Files {
		source, mode := r.folder.path(fmt.Sprint("files/", i)), fs.FileMode(0o644)
		if file.Executable {
			mode = 0o755
		}
		err = cmp.Or(err, os.MkdirAll(filepath.Dir(source), 0o755), os.WriteFile(source, file.Content, mode))
		binds = append(binds, sandbox.Bind{Source: source, Target: path.Join(protocol.WorkspaceDir, file.Dest)})
	}
	var inner []sandbox.Bind
	for _, mount := range layout.Mounts {
		source, mountErr := r.findMount(mount.Path)
		if mountErr != nil {
			return nil, mountErr
		}
		bind := sandbox.Bind{Source: source, Target: path.Join(protocol.WorkspaceDir, mount.Name), Writable: mount.Writable}
		if binds = append(binds, bind); mount.Writable {
			inner = append(inner, r.protect(bind)...)
		}
	}
	for _, bind := range binds {
		info, statErr := os.Stat(bind.Source)
		if err = cmp.Or(err, statErr); err == nil {
			err = r.workspace.MakeMountPoint(bind.Target, info.IsDir())
		}
	}
	return append(binds, inner...), err
}

func (r *run) findMount(given string) (string, error) {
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
	if own, _ := filepath.EvalSymlinks(filepath.Dir(r.nodeDir)); holds(real, own) || holds(own, real) {
		return "", fault.New(fault.Refused, "--mount: %q would show ferry's state, with the files of other runs; nothing was started", given).
			WithHint("mount a folder that lies beside %s", own)
	}
	return real, nil
}

// holds reports whether the clean path inner is outer, or lies in it.
func holds(outer, inner string) bool {
	return strings.HasPrefix(inner+"/", strings.TrimSuffix(outer, "/")+"/")
}

// protect returns the binds that keep what programs outside obey read-only in a
// writable mount. Each folder above such a path is bound onto itself, since a
// mount point cannot be renamed to make room for a forgery.
func (r *run) protect(mount sandbox.Bind) (binds []sandbox.Bind) {
	writable := map[string]bool{}
	for _, name := range metadataIn(mount.Source) {
		real, err := filepath.EvalSymlinks(name)
		if err == nil && real != name && holds(mount.Source, name) {
			r.notice("%s is reached by a symlink, which the command could replace", name)
		}
		if err != nil || real == mount.Source || !holds(mount.Source, real) {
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
		binds = append(binds, sandbox.Bind{Source: source, Target: mount.Target + source[len(mount.Source):], Writable: open})
	}
	slices.SortFunc(binds, func(a, b sandbox.Bind) int { return strings.Compare(a.Source, b.Source) })
	return slices.DeleteFunc(slices.Clone(binds), func(inner sandbox.Bind) bool {
		return slices.ContainsFunc(binds, func(outer sandbox.Bind) bool {
			return !outer.Writable && outer != inner && holds(outer.Source, inner.Source)
		})
	})
}

// metadataIn lists the metadata of the checkout at root and of its submodules,
// with the folders that .git files lead to. Some may not exist.
func metadataIn(root string) []string {
	names := []string{filepath.Join(root, ".git"), filepath.Join(root, ".agents"), filepath.Join(root, ".codex")}
	follow := func(from, pointer string) string {
		if pointer = strings.TrimSpace(pointer); filepath.IsAbs(pointer) {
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
		if real, err := filepath.EvalSymlinks(module); err == nil && real == module && strings.TrimSpace(key) == "path" && module != root && holds(root, module) {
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
