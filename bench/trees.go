//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/state"
)

// Every tree has these two files. A warm trip edits the first at home and
// copies its last line to the second inside.
const (
	editedAtHome = "PATENTS"
	editedInside = "LICENSE"
	warmScript   = "tail -n 1 " + editedAtHome + " >>" + editedInside
)

const (
	commitLoose  = "touch " + editedAtHome + " " + editedInside + "; git init -qb main; git add -A; git commit -qm tree\n"
	commitPacked = commitLoose + "git repack -adq\n"
	// agedIndex makes the index newer than all its entries. Otherwise git would read their files again at every
	// status.
	agedIndex = "sleep 1; git status; sync\n"
)

// prepare builds every tree that is kept.
func (l *lab) prepare() {
	l.loose(l.goroot())
	l.tenfold()
	l.longHistory()
	l.loose(l.linux())
}

// kept returns a repository that stays between runs, as it was committed. On
// first use, script makes it in an empty folder.
func (l *lab) kept(name string, script func() string) string {
	if l.treeLock == nil {
		var err error
		if state.Busy(l.trees) {
			fmt.Fprintln(os.Stderr, "bench: waiting for another benchmark that uses", l.trees)
		}
		l.treeLock, err = state.Acquire(l.lifetime, l.trees, state.Exclusive)
		must(err)
	}
	dir := filepath.Join(l.trees, name)
	if !state.Exists(dir) {
		commands, partial := script(), dir+".partial"
		fmt.Fprintln(os.Stderr, "bench: building", dir)
		must(errors.Join(state.RemoveAll(partial), os.Mkdir(partial, 0o755)))
		l.shell(partial, commands+agedIndex)
		must(os.Rename(partial, dir))
	}
	l.shell(dir, `if test -n "$(git status --porcelain)"; then git reset -q --hard; git clean -qfd; `+agedIndex+"fi")
	return dir
}

// goroot is a copy of Go's own folder: one commit, packed.
func (l *lab) goroot() string {
	return l.kept("goroot", func() string { return `cp -RL "$(go env GOROOT)/." .; chmod -R u+w .; ` + commitPacked })
}

// linux is Debian's Linux source: one commit, packed.
func (l *lab) linux() string {
	return l.kept("linux", func() string {
		archives, _ := filepath.Glob("/usr/src/linux-source-*.tar.xz")
		if len(archives) == 0 {
			need(errors.New("the Debian package linux-source"))
		}
		// Debian's own rule would have git ignore everything.
		return fmt.Sprintf(`tar -xf %q --strip-components=1 --no-same-owner; sed -i '\,^/\*$,d' .gitignore; `, archives[0]) + commitPacked
	})
}

// loose has the files of another kept tree, and a file for each object.
func (l *lab) loose(tree string) string {
	return l.kept(filepath.Base(tree)+"-loose", func() string { return copyOf(tree, ".") + commitLoose })
}

// tenfold is ten copies of GOROOT in one commit.
func (l *lab) tenfold() string {
	goroot := l.goroot()
	return l.kept("goroot-tenfold", func() string { return "for n in {0..9}; do " + copyOf(goroot, "copy-$n") + "done; " + commitPacked })
}

func copyOf(tree, to string) string {
	return fmt.Sprintf("mkdir -p %[2]s; tar -C %[1]q --exclude=./.git -c . | tar -C %[2]s -x; ", tree, to)
}

// longHistory is GOROOT after 5,000 commits, of which each but the first adds a line to three files.
func (l *lab) longHistory() string {
	goroot := l.goroot()
	return l.kept("goroot-history", func() string {
		list, _ := l.run(goroot, "git", "ls-files", "src/go/*.go", "src/net/*.go", "src/os/*.go")
		paths, contents := strings.Fields(list), map[string][]byte{}
		stream, err := os.Create(l.path("commits"))
		must(err)
		defer stream.Close()
		for commit := 1; commit < 5000; commit++ {
			text := fmt.Sprintf("commit refs/heads/main\ncommitter Bench <bench@example.com> %d +0000\ndata 5\nedit\n",
				1_700_000_000+commit*3600)
			if commit == 1 {
				text += "from refs/heads/main^0\n"
			}
			for i := range 3 {
				path := paths[(commit*3+i)*7919%len(paths)]
				if contents[path] == nil {
					contents[path], err = os.ReadFile(filepath.Join(goroot, path))
					must(err)
				}
				contents[path] = fmt.Appendf(contents[path], "// Commit %d was here.\n", commit)
				text += fmt.Sprintf("M 100644 inline %s\ndata %d\n%s\n", path, len(contents[path]), contents[path])
			}
			_, err = stream.WriteString(text)
			must(err)
		}
		replay := fmt.Sprintf("git fast-import --quiet <%q; git reset -q --hard; git repack -adfq\n", stream.Name())
		return copyOf(goroot, ".") + commitLoose + replay
	})
}

// generated is this suite's own tree of count files of 1 KiB, 16 to a folder: one commit, packed.
func (l *lab) generated(count int) string {
	dir := l.path(fmt.Sprint("files-", count))
	if !state.Exists(dir) {
		for i := range count - 2 {
			l.write(fmt.Sprintf("%s/area-%d/part-%d/file-%d.txt", dir, i/1024, i/16, i), strings.Repeat(fmt.Sprintf("%15d\n", i), 64))
		}
		l.shell(dir, commitPacked+"sleep 1; git status")
	}
	return dir
}
