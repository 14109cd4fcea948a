//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/toolchain"
)

var (
	// systemFolders are shown wherever they exist. Those of /sys tell programs
	// how many processors there are.
	systemFolders = []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
		"/sys/devices/system/cpu", "/sys/devices/system/node",
	}

	// socketFolders hold the node's sockets, devices and processes.
	socketFolders = []string{"/dev", "/proc", "/sys", "/run"}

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
	named  []string // those of shown that the user has asked for
	links  []mount
}

func newView(homes, hide []string) *view {
	v := &view{home: fallbackHome}
	for _, path := range hide {
		v.hide(path)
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
			v.links = append(v.links, mount{Kind: symlink, Source: resolved, Target: folder})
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
	// What is lent from the real home appears at its real path.
	resolved, links := follow(usual)
	if isFolder(resolved) && !withinAny(resolved, v.hidden) {
		usual = resolved
	} else if inSystemFolder(usual) || withinAny(usual, v.shown) {
		return // no mount point can be made there
	}
	if fitsPasswd(usual) && !isSystemHome(usual) && !withinAny(usual, reservedFolders) && !holdsAny(usual, privateFolders) {
		v.home = usual
		v.keepLinks(links)
	}
}

// shows reports whether the node's real path is seen inside.
func (v *view) shows(path string) bool {
	return !withinAny(path, v.hidden) && len(innermost(path, v.shown)) > len(innermost(path, v.homes))
}

// hide keeps something of the node's out of sight, if it exists.
func (v *view) hide(path string) {
	if resolved, ok := resolve(path); ok && resolved != "/" {
		v.hidden = append(v.hidden, resolved)
	}
}

// bars reports whether nothing in a real path can be lent.
func (v *view) bars(path string) bool {
	return withinAny(path, v.hidden) || withinAny(path, reservedFolders)
}

func (v *view) mayLend(path string) bool {
	return !v.bars(path) && !holdsAny(path, v.homes) && !within(v.home, path) && !holdsAny(path, privateFolders)
}

// lend shows a real file or folder read-only, if that is allowed, and reports
// whether it is now seen. Hidden paths in it are masked.
func (v *view) lend(path string) bool {
	if v.shows(path) {
		return true
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() && !info.Mode().IsRegular() || !v.mayLend(path) {
		return false
	}
	v.shown = append(v.shown, path)
	return true
}

// keepLinks has the node's symlinks made again inside, where they are not seen anyway.
func (v *view) keepLinks(links []mount) {
	for _, link := range links {
		kept := slices.ContainsFunc(v.links, func(m mount) bool { return m.Source == link.Source && m.Target == link.Target })
		if !kept && !v.bars(link.Target) && !within(v.home, link.Target) && !holdsAny(link.Target, privateFolders) {
			v.links = append(v.links, link)
		}
	}
}

// mounts returns own together with the mounts that make up the view, parents first.
func (v *view) mounts(own []mount) []mount {
	all := slices.Concat(own, v.links)
	for _, path := range v.shown {
		if !slices.ContainsFunc(own, func(m mount) bool { return m.Kind == overlay && m.Source == path && m.Target == path }) {
			all = append(all, mount{Kind: readOnly, Source: path, Target: path, mapped: slices.Contains(v.named, path)})
		}
	}
	for _, path := range slices.Concat(v.hidden, v.homes) {
		all = append(all, mount{Kind: mask, Source: path, Target: path})
	}
	for _, m := range own {
		if m.Kind == folderOf || m.Kind == overlay && !m.showsNode() {
			all = append(all, v.masksIn(m)...)
		}
	}
	slices.SortStableFunc(all, func(a, b mount) int { return strings.Compare(a.Target, b.Target) })

	var needed, last []mount
	for _, m := range all {
		var outer mount
		for _, above := range needed {
			if above.Kind != symlink && within(m.Target, above.Target) {
				outer = above
			}
		}
		exposed := outer.showsNode() // whether the mounts so far show the node's m.Target
		switch m.InFolder = outer.Kind == folderOf; {
		case m.Kind == alias && exposed:
			last = append(last, m) // no symlink can be made there, and a mount needs its source complete
		case m.Kind == alias && !m.InFolder:
			m.Kind = symlink
			needed = append(needed, m)
		case m.Kind == alias, m.Kind == mask && !m.certain && !exposed, m.Kind == readOnly && m.showsNode() && exposed:
		case (m.Kind == symlink || m.Kind == text) && (exposed || m.InFolder):
		default:
			needed = append(needed, m)
		}
	}
	return append(needed, last...)
}

// masksIn hides what must stay hidden in a folder that is shown at another path than its own.
func (v *view) masksIn(m mount) (masks []mount) {
	inner := slices.DeleteFunc(slices.Concat(v.hidden, v.homes, socketFolders), func(path string) bool { return path == m.Source || !within(path, m.Source) })
	slices.Sort(inner)
	for i, path := range inner {
		if _, exists := resolve(path); exists && !withinAny(path, inner[:i]) {
			masks = append(masks, mount{Kind: mask, Source: path, Target: filepath.Join(m.Target, path[len(m.Source):]), certain: true})
		}
	}
	return masks
}

func (m mount) showsNode() bool {
	return (m.Kind == readOnly || m.Kind == overlay) && m.Source == m.Target && m.Source != ""
}

func isFolder(path string) bool { return toolchain.IsFolder(path) }

func inSystemFolder(path string) bool { return withinAny(path, systemFolders) }

func within(path, folder string) bool { return toolchain.Within(path, folder) }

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
