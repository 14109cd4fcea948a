//go:build linux

package lending

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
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

	// reservedFolders are the sandbox's own. Nothing of the node's is lent in them, at any depth.
	reservedFolders = []string{protocol.WorkspaceDir, control.FerryDir, "/dev", "/proc", "/sys", "/run"}

	// privateFolders start empty, though things may be lent below them.
	privateFolders = []string{"/tmp", "/var/tmp"}
)

// view decides which of the node's folders are seen inside. They all appear at their real
// paths, free of symlinks, so comparing paths is enough to tell which lies in which.
type view struct {
	// home is the path of the private home inside.
	home string
	// homes are the user's real homes. They are hidden, but folders in them may be lent.
	homes []string
	// hidden paths are hidden with all that is in them.
	hidden []string
	// shown paths are lent read-only, and named are those of them that the user has asked for.
	shown, named []string
	// links are the node's symlinks that are made again inside.
	links []sys.Link
}

func newView(homes, hide []string) *view {
	v := &view{home: sandbox.GuestHome}
	for _, path := range hide {
		v.hide(path)
	}
	for _, home := range homes {
		if resolved, ok := sys.Resolve(home); ok && !isSystemHome(resolved) {
			v.homes = append(v.homes, resolved)
		}
	}
	for _, folder := range systemFolders {
		resolved, ok := sys.Resolve(folder)
		if !ok || sys.WithinAny(resolved, v.hidden) {
			continue
		}
		if resolved != folder {
			v.links = append(v.links, sys.Link{Path: folder, Destination: resolved})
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

// isSystemHome reports whether home is a system folder, as a service account's may be. Such a home holds nothing
// private, and cannot be hidden.
func isSystemHome(home string) bool {
	return sys.HoldsAny(home, systemFolders) || home == "/usr/bin" || home == "/usr/sbin"
}

// placeHome puts the private home at the usual path, if a folder can be there.
func (v *view) placeHome(usual string) {
	// What is lent from the real home appears at its real path.
	resolved, links := sys.Follow(usual)
	if paths.IsFolder(resolved) && !sys.WithinAny(resolved, v.hidden) {
		usual = resolved
	} else if inSystemFolder(usual) || sys.WithinAny(usual, v.shown) {
		return // no mount point can be made there
	}
	if sandbox.FitsPasswd(usual) && !isSystemHome(usual) && !sys.WithinAny(usual, reservedFolders) && !sys.HoldsAny(usual, privateFolders) {
		v.home = usual
		v.keepLinks(links)
	}
}

// shows reports whether the node's real path is seen inside.
func (v *view) shows(path string) bool {
	return !sys.WithinAny(path, v.hidden) && len(sys.Innermost(path, v.shown)) > len(sys.Innermost(path, v.homes))
}

// hide keeps something of the node's out of sight, if it exists.
func (v *view) hide(path string) {
	if resolved, ok := sys.Resolve(path); ok && resolved != "/" {
		v.hidden = append(v.hidden, resolved)
	}
}

// bars reports whether a real path is hidden or reserved, so that nothing in it can be lent.
func (v *view) bars(path string) bool {
	return sys.WithinAny(path, v.hidden) || sys.WithinAny(path, reservedFolders)
}

// isFreeInside reports whether something can be put at path without covering a folder that is the sandbox's own.
func (v *view) isFreeInside(path string) bool {
	return !sys.WithinAny(path, reservedFolders) && !paths.Holds(path, v.home) && !sys.HoldsAny(path, privateFolders)
}

// mayLend reports whether showing a real path would expose no home, and cover nothing of the sandbox's.
func (v *view) mayLend(path string) bool {
	return !v.bars(path) && !sys.HoldsAny(path, v.homes) && v.isFreeInside(path)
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

// keepLinks has the node's symlinks made again inside, where that is allowed.
func (v *view) keepLinks(links []sys.Link) {
	for _, link := range links {
		if !slices.Contains(v.links, link) && !v.bars(link.Path) && v.isFreeInside(link.Path) {
			v.links = append(v.links, link)
		}
	}
}

// mounts returns others together with the mounts that make up the view, parents first.
func (v *view) mounts(others []control.Mount) []control.Mount {
	all := slices.Clone(others)
	for _, link := range v.links {
		all = append(all, control.Mount{Kind: control.Symlink, Source: link.Destination, Target: link.Path})
	}
	for _, path := range v.shown {
		overlaysIt := func(m control.Mount) bool { return m.Kind == control.Overlay && m.Source == path && m.Target == path }
		if !slices.ContainsFunc(others, overlaysIt) {
			named := slices.Contains(v.named, path)
			all = append(all, control.Mount{Kind: control.ReadOnly, Source: path, Target: path, MapIfPrivate: named})
		}
	}
	for _, path := range slices.Concat(v.hidden, v.homes) {
		all = append(all, control.Mount{Kind: control.Mask, Source: path, Target: path})
	}
	for _, m := range others {
		if m.Kind == control.UserFolder || m.Kind == control.Overlay && !m.AtOwnPath() {
			all = append(all, v.masksIn(m)...)
		}
	}
	slices.SortStableFunc(all, func(a, b control.Mount) int { return strings.Compare(a.Target, b.Target) })
	return dropNeedless(all)
}

// dropNeedless leaves out the mounts that those around them make needless or impossible. sorted has parents first.
func dropNeedless(sorted []control.Mount) []control.Mount {
	var needed, last []control.Mount
	for _, m := range sorted {
		var outer control.Mount
		for _, above := range needed {
			if above.Kind != control.Symlink && paths.Holds(above.Target, m.Target) {
				outer = above
			}
		}
		exposed := outer.AtOwnPath() // whether the mounts so far show what the node has at m.Target
		m.InFolder = outer.Kind == control.UserFolder
		switch {
		case m.Kind == control.Alias && exposed:
			// No symlink can be made in a lent folder. A mount can, once all that lies in its source is mounted.
			last = append(last, m)
		case m.Kind == control.Alias && !m.InFolder:
			m.Kind = control.Symlink
			needed = append(needed, m)
		case m.Kind == control.Alias:
			// The place is in a folder of the user's, which must not be changed.
		case m.Kind == control.Mask && !m.Required && !exposed:
			// There is nothing to hide.
		case m.Kind == control.ReadOnly && m.AtOwnPath() && exposed:
			// It is seen already.
		case (m.Kind == control.Symlink || m.Kind == control.TextFile) && (exposed || m.InFolder):
			// The node's or the user's own file is there, or nothing can be.
		default:
			needed = append(needed, m)
		}
	}
	return append(needed, last...)
}

// masksIn hides what must stay hidden in a folder that is shown at another path than its own.
func (v *view) masksIn(m control.Mount) (masks []control.Mount) {
	inner := slices.Concat(v.hidden, v.homes, socketFolders)
	inner = slices.DeleteFunc(inner, func(path string) bool { return !sys.Below(path, m.Source) })
	slices.Sort(inner)
	for i, path := range inner {
		if _, exists := sys.Resolve(path); exists && !sys.WithinAny(path, inner[:i]) {
			target := filepath.Join(m.Target, path[len(m.Source):])
			masks = append(masks, control.Mount{Kind: control.Mask, Source: path, Target: target, Required: true})
		}
	}
	return masks
}

func inSystemFolder(path string) bool { return sys.WithinAny(path, systemFolders) }

// usableShell returns the user's shell if it really is one and is seen inside, and otherwise bash or sh.
func (v *view) usableShell(preferred string) string {
	for _, shell := range []string{preferred, "/bin/bash"} {
		name := filepath.Base(shell)
		if name == "nologin" || name == "false" || !sandbox.FitsPasswd(shell) || !inSystemFolder(shell) {
			continue
		}
		if resolved, ok := sys.Resolve(shell); ok && v.shows(resolved) {
			return shell
		}
	}
	return "/bin/sh"
}
