//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"time"
)

func init() {
	register(suite{name: "lending", title: "What lending adds to a warm trip, on `local`", rank: 50, measure: lendingCost})
}

// lendingCost fills the folders with one file each: an overlay's cost does not depend on what lies under it.
func lendingCost(l *lab) {
	for _, cache := range []string{"go/pkg/mod", ".npm/_cacache", ".cache/pnpm", ".local/share/pnpm/store"} {
		l.write(l.path("home/"+cache+"/file"), "")
	}
	for _, project := range []struct {
		measure, lockfile string
		packages          int
	}{
		{"a Go project: its module cache", "go.mod", 0},
		{"a pnpm project: 3 caches and `node_modules`", "pnpm-lock.yaml", 1},
		{"a pnpm workspace: 3 caches and 50 `node_modules`", "pnpm-lock.yaml", 50},
	} {
		tree, script := l.path(l.newName("project")), "test -e ~/go/pkg/mod/file"
		l.write(filepath.Join(tree, project.lockfile), "")
		l.write(filepath.Join(tree, ".gitignore"), "node_modules\n")
		for i := range project.packages {
			l.write(fmt.Sprintf("%s/%d/package.json", tree, i), "{}")
			l.write(fmt.Sprintf("%s/%d/node_modules/file", tree, i), "")
			script = fmt.Sprintf("test -w %d/node_modules/file", i)
		}
		l.shell(tree, "git init -q && git add -A && git commit -qm first")
		trip := func(script string, flags ...string) func() time.Duration {
			return func() time.Duration {
				_, took := l.trip(tree, script, flags...)
				return took
			}
		}
		times := medians(l.rounds, trip(script), trip("! "+script, "--no-lend"))
		l.versus(project.measure, times[0], times[1], "with `--no-lend`", 0)
	}
}
