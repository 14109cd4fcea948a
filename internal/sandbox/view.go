//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	// systemFolders are shown wherever they exist. Those of /sys tell programs
	// how many processors there are.
	systemFolders = []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
		"/sys/devices/system/cpu", "/sys/devices/system/node",
	}

	// reservedFolders take nothing of the node's, at any depth.
	reservedFolders = []string{workspaceDir, ferryDir, "/dev", "/proc", "/sys", "/run"}

	// privateFolders start empty, but things may be lent below them.
	privateFolders = []string{"/tmp", "/var/tmp"}
)

// view decides which of the node's folders are seen inside. They all appear
// at their real paths, free of symlinks, so comparing paths is enough to tell
// what covers what.
type view struct {
	home   string   // inside
	homes  []string // real homes: hidden, but folders in them may be lent
	hidden []string // hidden with all that is in them
	shown  []string
	links  []mount
}

func newView(homes, hide []string) *view {
	v := &view{home: fallbackHome}
	for _, path := range hide {
		if resolved, ok := resolve(path); ok && resolved != "/" {
			v.hidden = append(v.hidden, resolved)
		}
	}
	for _, home := range homes {
		if resolved, ok := resolve(home); ok && !isSystemHome(resolved) {
			v.homes = append(v.homes, resolved)
		}
	}
	for _, folder := range systemFolders {
		resolved, ok := resolve(folder)
		if !ok || withinAny(resolved, v.hidden) {
			continue
		}
		if resolved != folder {
			v.links = append(v.links, mount{symlink, resolved, folder})
		}
		if !v.shows(resolved) {
			v.shown = append(v.shown, resolved)
		}
	}
	if len(homes) > 0 {
		v.placeHome(homes[0])
	}
	return v
}

// isSystemHome reports whether home is a service account's stand-in for one,
// which holds nothing private and cannot be hidden.
func isSystemHome(home string) bool {
	return holdsAny(home, systemFolders) || home == "/usr/bin" || home == "/usr/sbin"
}

// placeHome puts the private home at the usual path, if a folder can be there.
func (v *view) placeHome(usual string) {
	if inSystemFolder(usual) || withinAny(usual, v.shown) {
		// No mount point can be made there, so the real one must serve.
		resolved, ok := resolve(usual)
		if !ok || !isFolder(resolved) || withinAny(resolved, v.hidden) {
			return
		}
		usual = resolved
	}
	if fitsPasswd(usual) && !isSystemHome(usual) && !withinAny(usual, reservedFolders) && !holdsAny(usual, privateFolders) {
		v.home = usual
	}
}

// shows reports whether the node's real path is seen inside.
func (v *view) shows(path string) bool {
	return !withinAny(path, v.hidden) && len(innermost(path, v.shown)) > len(innermost(path, v.homes))
}

// lend shows a real folder read-only, if that is allowed, and reports whether
// it is now seen. Hidden paths in it are masked.
func (v *view) lend(folder string) bool {
	if v.shows(folder) {
		return true
	}
	if !isFolder(folder) || withinAny(folder, v.hidden) || withinAny(folder, reservedFolders) ||
		holdsAny(folder, v.homes) || within(v.home, folder) || holdsAny(folder, privateFolders) {
		return false
	}
	v.shown = append(v.shown, folder)
	return true
}

// mounts returns own together with the mounts that make up the view, parents first.
func (v *view) mounts(own []mount) []mount {
	all := slices.Concat(own, v.links)
	for _, folder := range v.shown {
		all = append(all, mount{readOnly, folder, folder})
	}
	for _, path := range slices.Concat(v.hidden, v.homes) {
		all = append(all, mount{Kind: mask, Target: path})
	}
	slices.SortStableFunc(all, func(a, b mount) int { return strings.Compare(a.Target, b.Target) })

	var needed []mount
	for _, m := range all {
		exposed := false // whether the mounts so far show the node's m.Target
		for _, outer := range needed {
			if within(m.Target, outer.Target) {
				exposed = outer.showsNode()
			}
		}
		if m.Kind == mask && !exposed || m.showsNode() && exposed {
			continue
		}
		needed = append(needed, m)
	}
	return needed
}

func (m mount) showsNode() bool { return m.Kind == readOnly && m.Source == m.Target }

// resolve returns the real path of something that exists.
func resolve(path string) (string, bool) {
	absolute, err := filepath.Abs(path)
	if err != nil || path == "" {
		return "", false
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	return resolved, err == nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func inSystemFolder(path string) bool { return withinAny(path, systemFolders) }

// within reports whether path is folder or lies in it. Both are clean and absolute.
func within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}

func withinAny(path string, folders []string) bool { return innermost(path, folders) != "" }

func holdsAny(folder string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return within(path, folder) })
}

// innermost returns the deepest of folders that path is within, or "".
func innermost(path string, folders []string) string {
	deepest := ""
	for _, folder := range folders {
		if within(path, folder) && len(folder) > len(deepest) {
			deepest = folder
		}
	}
	return deepest
}
