//go:build linux

package kubebed

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// cgroups are a cluster's own, one in each hierarchy. They lie below the
// caller's, whose limits so hold for the cluster too.
type cgroups struct{ controllers, dirs []string }

func makeCgroups(name string) (made cgroups, err error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return made, err
	}
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if fields[1] == "" {
			continue // the unified hierarchy, which has no controllers here
		}
		parent := filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(fields[1], "name="), fields[2])
		dir := filepath.Join(parent, name)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return made, err
		}
		made.controllers = append(made.controllers, fields[1])
		made.dirs = append(made.dirs, dir)
		// Or on a busy machine, all the cluster's processes would get the time of one.
		if slices.Contains(strings.Split(fields[1], ","), "cpu") {
			if err := os.WriteFile(filepath.Join(dir, "cpu.shares"), []byte("10240"), 0); err != nil {
				return made, err
			}
		}
		// A new cpuset is empty, and takes no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if all, err := os.ReadFile(filepath.Join(parent, file)); err == nil {
				if err := os.WriteFile(filepath.Join(dir, file), all, 0); err != nil {
					return made, err
				}
			}
		}
	}
	return made, nil
}

func (c cgroups) remove() (err error) {
	var all []string
	for _, dir := range c.dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // a miss fails its parent's removal
			if err == nil && entry.IsDir() {
				all = append(all, path)
			}
			return nil
		})
	}
	for _, dir := range slices.Backward(all) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}
