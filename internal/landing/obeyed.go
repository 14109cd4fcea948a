package landing

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/tree"
)

// This file says which paths git would run or obey. A landing and a copy from a session both keep them out.
//
// Git takes any folder with a HEAD, objects and refs for a repository, whatever its name, and a shell prompt
// that enters it runs what its config says. Letter case does not count here, as on some file systems.

// obeyedNames are the names in such a folder that can make git run a program.
var obeyedNames = []string{"config", "config.worktree", "commondir", "hooks"}

// IsNamedHead reports whether a path's last name is HEAD.
func IsNamedHead(path string) bool { return strings.EqualFold(tree.Base(path), "HEAD") }

// HasHead reports whether a folder on disk has a HEAD that is no folder itself.
func HasHead(folder string) bool {
	info, err := os.Lstat(filepath.Join(folder, "HEAD"))
	return err == nil && !info.IsDir()
}

// HasObeyedFile reports whether a folder on disk holds something that git would obey beside a HEAD.
func HasObeyedFile(folder string) bool {
	return slices.ContainsFunc(obeyedNames, func(name string) bool {
		_, err := os.Lstat(filepath.Join(folder, name))
		return err == nil
	})
}

// IsObeyedBesideHead reports whether a relative path is, or lies in, something that git
// would obey, in a folder for which hasHead is true. A folder's path is "" or ends in a slash.
func IsObeyedBesideHead(path string, hasHead func(folder string) bool) bool {
	for ; path != ""; path = tree.Parent(path) {
		if slices.Contains(obeyedNames, strings.ToLower(tree.Base(path))) && hasHead(tree.Parent(path)) {
			return true
		}
	}
	return false
}

// IsHook reports whether path is one of hooks, or lies in one.
func IsHook(hooks []string, path string) bool {
	path = strings.ToLower(path) + "/"
	return slices.ContainsFunc(hooks, func(hook string) bool {
		return strings.HasPrefix(path, strings.ToLower(strings.TrimSuffix(hook, "/"))+"/")
	})
}
