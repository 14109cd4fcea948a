// Package paths answers questions about full paths on this machine: what lies in what, and where symlinks lead.
package paths

import (
	"os"
	"path/filepath"
	"strings"
)

// Holds reports whether the clean path inner is outer, or lies in it.
func Holds(outer, inner string) bool {
	rest, ok := strings.CutPrefix(inner, strings.TrimSuffix(outer, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// Below returns path relative to the folder root, if it lies in that folder. A trailing slash is kept,
// so root itself counts only if it is given with one.
func Below(root, path string) (string, bool) {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(root, "/")+"/")
	if !ok {
		return "", false
	}
	return rest, true
}

// IsFolder reports whether path leads to a folder.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Resolve follows the symlinks in as much of a full path as exists.
func Resolve(full string) string {
	if resolved, err := filepath.EvalSymlinks(full); err == nil {
		return resolved
	}
	parent := filepath.Dir(full)
	if parent == full {
		return full
	}
	return filepath.Join(Resolve(parent), filepath.Base(full))
}

// LinkedWithin returns the place in the folder root to which a symlink in that folder
// leads path, counted from root. It returns "" if no such link is on the way.
func LinkedWithin(root, path string) string {
	resolved := Resolve(path)
	if root == "" || !Holds(root, resolved) || resolveUntil(root, path) == resolved {
		return ""
	}
	target, _ := filepath.Rel(root, resolved) // both are full paths
	return target
}

// resolveUntil follows a path's symlinks only until it has entered root.
func resolveUntil(root, path string) string {
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	parent = resolveUntil(root, parent)
	path = filepath.Join(parent, filepath.Base(path))
	if Holds(root, parent) {
		return path
	}
	return Resolve(path)
}
