package workspace

import (
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/tree"
)

// cacheTag is the file by which a folder declares that all in it can be made again: https://bford.info/cachedir/
const cacheTag = "CACHEDIR.TAG"

// toolNames are names that only tools give to a folder.
var toolNames = []string{
	"htmlcov", ".venv", ".tox", ".nox", ".eggs", ".hypothesis", ".pixi", ".pdm-build", ".pnpm-store", ".gradle",
	".next", ".nuxt", ".svelte-kit", ".turbo", ".terraform", ".dart_tool", ".stack-work", ".direnv", ".build",
}

// toolMarks are what tools put in a folder that they make and can make again.
var toolMarks = []string{
	cacheTag, "pyvenv.cfg", "conda-meta/", "CMakeCache.txt", "meson-private/", "maven-status/", ".rustc_info.json",
	".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml",
}

// isCacheName reports whether the folder at path has a name such as __pycache__ or .ruff_cache.
func isCacheName(path string) bool {
	name := tree.Base(path)
	return name == "__pycache__" || strings.HasPrefix(name, ".") && strings.HasSuffix(name, "cache")
}

// isToolName reports whether the name of the folder at path shows it to be a tool's.
func isToolName(path string) bool {
	return isCacheName(path) || slices.Contains(toolNames, tree.Base(path)) || strings.HasSuffix("/"+path, "/.husky/_/")
}

// isToolFolder reports whether a folder that has been listed is a tool's own.
func isToolFolder(folder *tree.Item) bool {
	has := func(name string) bool { return folder.Child(name) != nil }
	return isToolName(folder.Path) || slices.ContainsFunc(toolMarks, has) || tree.Base(folder.Path) == "node_modules" && has(".bin/")
}

// isCache reports whether a folder that has been listed holds nothing that anybody would miss.
func isCache(folder *tree.Item) bool {
	return isCacheName(folder.Path) || folder.Child(cacheTag) != nil
}
