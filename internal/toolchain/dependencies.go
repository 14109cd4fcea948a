package toolchain

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/state"
)

// dependencyFolders are the names of the folders that package managers install in. Where the value names a file, the
// folder counts only if that file lies beside it.
var dependencyFolders = map[string]string{
	"node_modules": "", "bower_components": "", "__pypackages__": "", "vendor": "", ".pixi": "", "deps": "mix.exs",
}

// nestedDependencyFolders are known by the end of their path.
var nestedDependencyFolders = []string{"/vendor/bundle/", "/.yarn/cache/", "/.yarn/unplugged/"}

// Dependencies picks, from the ignored folders of the checkout at root, those that packages are installed in. also
// picks those that the user's config adds. The stamp changes when packages are installed in any of them.
func Dependencies(root string, ignored []string, also func(folder string) bool) (folders []string, stamp string) {
	var eggs, stamps []string
	linksEggs := false
	for _, folder := range ignored {
		name := path.Base(folder)
		full := filepath.Join(root, folder)
		beside, known := dependencyFolders[name]
		isNested := slices.ContainsFunc(nestedDependencyFolders, func(end string) bool { return strings.HasSuffix("/"+folder, end) })
		switch {
		case name == "__pycache__":
		case strings.HasSuffix(name, ".egg-info"):
			eggs = append(eggs, folder)
		case also(folder), isNested, known && (beside == "" || exists(filepath.Join(full, "..", beside))):
			folders = append(folders, folder)
			stamps = append(stamps, changeTimes(full, ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")...)
		case isEnvironment(full):
			folders = append(folders, folder)
			stamps = append(stamps, changeTimes(full, "conda-meta", "lib/*/site-packages")...)
			linksEggs = linksEggs || len(glob(full, "lib/*/site-packages/easy-install.pth")) > 0
		}
	}
	// An editable install of the old kind keeps its metadata beside the source.
	if linksEggs {
		folders = append(folders, eggs...)
	}
	return folders, state.Key(stamps...)
}

// isEnvironment reports whether a folder of any name is a virtualenv or a conda environment. Such a folder is lent, so
// a command must not be able to make one at home. The markers are therefore files that package secret keeps from
// landing, and never a mere folder, which would land.
func isEnvironment(folder string) bool {
	return isPlainFile(filepath.Join(folder, "pyvenv.cfg")) || isPlainFile(filepath.Join(folder, "conda-meta", "history"))
}

// changeTimes returns the inode and the modification time of a folder, and of what matches patterns in it.
func changeTimes(folder string, patterns ...string) (times []string) {
	for _, path := range append(glob(folder, patterns...), folder) {
		if info, err := os.Stat(path); err == nil {
			stat, _ := info.Sys().(*syscall.Stat_t)
			times = append(times, strconv.FormatUint(stat.Ino, 10), strconv.FormatInt(info.ModTime().UnixNano(), 10))
		}
	}
	return times
}
