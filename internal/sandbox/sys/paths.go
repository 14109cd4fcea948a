package sys

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/paths"
)

// A Link is a symlink at Path, which is free of symlinks up to its last name.
type Link struct{ Path, Destination string }

// Follow returns the real path of something that exists, or else "". It also returns the symlinks on the way to it.
func Follow(path string) (real string, links []Link) {
	const mostLinks = 40 // as the kernel has it
	if !filepath.IsAbs(path) {
		return "", nil
	}
	real = "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(real, name)
		if name == "" || name == "." || name == ".." {
			real = next
			continue
		}
		destination, err := os.Readlink(next)
		if errors.Is(err, syscall.EINVAL) { // it exists, and is no symlink
			real = next
			continue
		}
		if err != nil || len(links) == mostLinks {
			return "", nil
		}
		links = append(links, Link{Path: next, Destination: destination})
		rest = destination + "/" + rest
		if filepath.IsAbs(destination) {
			real = "/"
		}
	}
	return real, links
}

// Resolve returns the real path of something that exists.
func Resolve(path string) (string, bool) {
	absolute, err := filepath.Abs(path)
	if err != nil || path == "" {
		return "", false
	}
	real, _ := Follow(absolute)
	return real, real != ""
}

// ExpandHome replaces the "~/" at the start of path with home. Without a home, it leaves path alone.
func ExpandHome(path, home string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && home != "" {
		return filepath.Join(home, rest)
	}
	return path
}

// MakeFolder makes a folder with exactly that mode, whatever the umask.
func MakeFolder(path string, mode os.FileMode) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// Below reports whether path lies in folder, and is not folder itself.
func Below(path, folder string) bool { return path != folder && paths.Holds(folder, path) }

// WithinAny reports whether path is within one of folders.
func WithinAny(path string, folders []string) bool { return Innermost(path, folders) != "" }

// HoldsAny reports whether one of others is within folder.
func HoldsAny(folder string, others []string) bool {
	return slices.ContainsFunc(others, func(path string) bool { return paths.Holds(folder, path) })
}

// Innermost returns the deepest of folders that path is within, or "".
func Innermost(path string, folders []string) string {
	deepest := ""
	for _, folder := range folders {
		if paths.Holds(folder, path) && len(folder) > len(deepest) {
			deepest = folder
		}
	}
	return deepest
}
