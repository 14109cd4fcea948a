//go:build linux

package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// lendGo lends the installation of the first go on path, and the user's module
// cache. It returns path and the variables with which that go works inside.
func lendGo(v *view, path []pathEntry) ([]pathEntry, []string) {
	at := slices.IndexFunc(path, func(entry pathEntry) bool {
		if entry.Real == "" {
			return false
		}
		info, err := os.Stat(filepath.Join(entry.Real, "go"))
		return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
	})
	if at < 0 {
		return path, nil
	}
	setting := goSettings()
	// With no network, a module that is not in the cache should fail at once.
	env := []string{"GOCACHE=" + filepath.Join(v.home, ".cache", "go-build"), "GOPROXY=off"}

	program, _ := resolve(filepath.Join(path[at].Real, "go"))
	bin := filepath.Dir(program)
	if root := filepath.Dir(bin); isGoRoot(root) && v.lend(root) {
		if bin != path[at].Real && !inSystemFolder(bin) {
			// The symlinks that lead to it may pass through folders that are not shown.
			path = slices.Insert(path, at+1, pathEntry{bin, bin})
		}
	} else if root, ok := resolve(setting("GOROOT")); ok && isGoRoot(root) && v.lend(root) {
		env = append(env, "GOROOT="+root)
	}
	if cache, ok := resolve(goModuleCache(setting)); ok && isFolder(filepath.Join(cache, "cache", "download")) && v.lend(cache) {
		env = append(env, "GOMODCACHE="+cache)
	}
	for _, name := range []string{"GOFLAGS", "GOTOOLCHAIN"} {
		if value := setting(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return path, env
}

func isGoRoot(folder string) bool {
	return filepath.IsAbs(folder) && isFolder(filepath.Join(folder, "src", "runtime")) && isFolder(filepath.Join(folder, "pkg", "tool"))
}

// goSettings answers as `go env` does for what the user has set, without the
// cost of starting it: the environment first, then the file of `go env -w`.
func goSettings() func(name string) string {
	file := os.Getenv("GOENV")
	if config, err := os.UserConfigDir(); file == "" && err == nil {
		file = filepath.Join(config, "go", "env")
	}
	saved := map[string]string{}
	if file != "off" {
		text, _ := os.ReadFile(file)
		for line := range strings.SplitSeq(string(text), "\n") {
			if name, value, ok := strings.Cut(line, "="); ok {
				saved[name] = value
			}
		}
	}
	return func(name string) string { return cmp.Or(os.Getenv(name), saved[name]) }
}

func goModuleCache(setting func(string) string) string {
	if cache := setting("GOMODCACHE"); cache != "" {
		return cache
	}
	if list := filepath.SplitList(setting("GOPATH")); len(list) > 0 && list[0] != "" {
		return filepath.Join(list[0], "pkg", "mod")
	}
	if home := os.Getenv("HOME"); home != "" {
		return filepath.Join(home, "go", "pkg", "mod")
	}
	return ""
}
