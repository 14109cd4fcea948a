//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/state"
)

// Every tree has these two files. A warm trip edits the first at home and
// copies its last line to the second inside.
const (
	editedAtHome = "PATENTS"
	editedInside = "LICENSE"
	warmScript   = "tail -n 1 " + editedAtHome + " >>" + editedInside
)

// tree returns a packed repository of one commit, which fill fills on first use.
func (l *lab) tree(name string, fill func(dir string)) string {
	dir := l.path(name)
	if !state.Exists(dir) {
		fill(dir)
		l.run(dir, "sh", "-ec", "git init -q; git add -A; git commit -qm tree; git repack -adq; sleep 1; git status; sync")
	}
	return dir
}

func (l *lab) goroot() string {
	return l.tree("goroot", func(dir string) {
		root, _ := l.run(l.dir, "go", "env", "GOROOT")
		l.run(l.dir, "sh", "-ec", `cp -RL "$0" "$1"; chmod -R u+w "$1"; cd "$1"; touch `+editedAtHome+" "+editedInside, strings.TrimSpace(root), dir)
	})
}

// generated has count files of 1 KiB, 16 to a folder.
func (l *lab) generated(count int) string {
	return l.tree(fmt.Sprint("files-", count), func(dir string) {
		for i := range count - 2 {
			l.write(fmt.Sprintf("%s/area-%d/part-%d/file-%d.txt", dir, i/1024, i/16, i), strings.Repeat(fmt.Sprintf("%15d\n", i), 64))
		}
		l.write(filepath.Join(dir, editedAtHome), "home\n")
		l.write(filepath.Join(dir, editedInside), "inside\n")
	})
}

// roundTrip returns a contestant that edits at home, calls trip, and checks
// that the edit went out and came back.
func roundTrip(tree string, trip func() time.Duration) func() time.Duration {
	return func() time.Duration {
		line := fmt.Sprintln(time.Now().UnixNano())
		file, err := os.OpenFile(filepath.Join(tree, editedAtHome), os.O_APPEND|os.O_WRONLY, 0)
		must(err)
		_, err = file.WriteString("\n" + line)
		must(err)
		must(file.Close())
		took := trip()
		if back, _ := os.ReadFile(filepath.Join(tree, editedInside)); !strings.HasSuffix(string(back), line) {
			must(fmt.Errorf("an edit in %s did not make the trip", tree))
		}
		return took
	}
}

func (l *lab) warmTrip(tree string, flags ...string) func() time.Duration {
	return roundTrip(tree, func() time.Duration {
		_, took := l.trip(tree, warmScript, flags...)
		return took
	})
}
