//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// defaultPath serves where there is no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// pathEntry is a folder of PATH. Real is empty for a relative one.
type pathEntry struct{ Written, Real string }

// lendPath lends the folders of path, and returns those that are then seen inside.
func lendPath(v *view, path string) []pathEntry {
	if path == "" {
		path = defaultPath
	}
	var entries, last []pathEntry
	for _, written := range filepath.SplitList(path) {
		if !filepath.IsAbs(written) {
			entries = append(entries, pathEntry{Written: written})
			continue
		}
		folder, ok := resolve(written)
		if !ok || !v.shows(folder) && (holdsAny(folder, v.hidden) || holdsOnlyShims(folder) || !v.lend(folder)) {
			continue
		}
		if holdsProxies(folder) {
			last = append(last, pathEntry{written, folder})
		} else {
			entries = append(entries, pathEntry{written, folder})
		}
	}
	return append(entries, last...)
}

// holdsOnlyShims recognises the launchers of pyenv, rbenv, asdf, mise and
// snap, which need folders or services that are not there inside.
func holdsOnlyShims(folder string) bool {
	return filepath.Base(folder) == "shims" || folder == "/snap/bin" || folder == "/var/lib/snapd/snap/bin"
}

// holdsProxies recognises the folders of rustup and Volta. Their proxies do
// not work inside, but the programs installed beside them do.
func holdsProxies(folder string) bool {
	if folder == "/usr/bin" || folder == "/usr/local/bin" {
		return false
	}
	return sameFile(filepath.Join(folder, "cargo"), filepath.Join(folder, "rustup")) ||
		sameFile(filepath.Join(folder, "node"), filepath.Join(folder, "volta-shim"))
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// usablePath joins the entries that the command can search. It runs inside,
// with the command's rights. An entry keeps its spelling unless that leads
// through a symlink that is not shown.
func usablePath(entries []pathEntry) string {
	var folders []string
	for _, entry := range entries {
		folder := entry.Written
		if entry.Real != "" {
			if unix.Access(entry.Real+"/", unix.X_OK) != nil {
				continue
			}
			if folder != entry.Real && !sameFile(folder, entry.Real) {
				folder = entry.Real
			}
		}
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	if len(folders) == 0 {
		return defaultPath // an empty PATH would mean the current folder
	}
	return strings.Join(folders, ":")
}
