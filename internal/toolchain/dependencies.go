package toolchain

import (
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/state"
)

// dependencyFolders are where package managers install. One with a file beside
// it counts only if that file is there.
var dependencyFolders = map[string]string{
	"node_modules": "", "bower_components": "", "__pypackages__": "", "vendor": "", ".pixi": "", "deps": "mix.exs",
}

// Dependencies picks, from the ignored folders of the checkout at root, those
// that packages are installed in. The stamp changes when any of them is installed anew.
// also knows the user's own.
func Dependencies(root string, ignored []string, also func(folder string) bool) (folders []string, stamp string) {
	var eggs, stamps []string
	linksEggs := false
	for _, folder := range ignored {
		name, full := path.Base(folder), filepath.Join(root, folder)
		beside, known := dependencyFolders[name]
		switch {
		case name == "__pycache__":
		case strings.HasSuffix(name, ".egg-info"):
			eggs = append(eggs, folder)
		case also(folder), known && (beside == "" || exists(filepath.Join(full, "..", beside))),
			strings.HasSuffix("/"+folder, "/vendor/bundle/"), strings.HasSuffix("/"+folder, "/.yarn/cache/"), strings.HasSuffix("/"+folder, "/.yarn/unplugged/"):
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

// isEnvironment reports whether a folder of any name is a virtualenv or conda's.
// It is then lent past the secret rules, so the markers are files that package
// secret protects from landing. An empty folder would land.
func isEnvironment(folder string) bool {
	return isPlainFile(filepath.Join(folder, "pyvenv.cfg")) || isPlainFile(filepath.Join(folder, "conda-meta", "history"))
}

// changeTimes describes a folder, and what matches patterns in it.
func changeTimes(folder string, patterns ...string) (times []string) {
	for _, path := range append(glob(folder, patterns...), folder) {
		if info, err := os.Stat(path); err == nil {
			stat, _ := info.Sys().(*syscall.Stat_t)
			times = append(times, strconv.FormatUint(stat.Ino, 10), strconv.FormatInt(info.ModTime().UnixNano(), 10))
		}
	}
	return times
}
