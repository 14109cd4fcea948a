//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed/agebed"
)

func init() {
	register(suite{name: "past", title: "With 2,000 past runs, on `local`", rank: 35, measure: pastRuns})
}

// An aged state is a state folder with past runs, and their checkout.
type agedState struct {
	resume    func()
	dir, tree string
}

// age makes 20 real trips, of which every fourth commits, and copies them with their refs until there are count.
func (l *lab) age(count int) agedState {
	s := agedState{resume: l.forget(), tree: l.path(l.newName("tree"))}
	s.dir = strings.TrimPrefix(l.env[len(l.env)-1], "FERRY_HOME=")
	l.run(l.dir, "cp", "-a", l.generated(100), s.tree)
	for n := range 20 {
		if n%4 == 0 {
			script := fmt.Sprintf("echo %d >committed; git add committed; git commit -qm %[1]d", n)
			l.trip(s.tree, script, "--name", fmt.Sprint("commit-", n))
		} else {
			l.warmTrip(s.tree)()
		}
	}
	copies, err := agebed.Grow(s.dir, filepath.Join(s.dir, "node"), count)
	must(err)
	for _, made := range copies {
		if refs := filepath.Join(s.tree, ".git/refs/ferry"); state.Exists(filepath.Join(refs, made.Of)) {
			must(os.CopyFS(filepath.Join(refs, made.ID), os.DirFS(filepath.Join(refs, made.Of))))
		}
	}
	check(len(state.Names(filepath.Join(s.dir, "node/runs"))) == count, "the node does not have %d runs", count)
	return s
}

func pastRuns(l *lab) {
	many, some, few := l.age(2000), l.age(200), l.age(20)
	l.run(l.dir, "sync")
	command := func(s agedState, args ...string) func() time.Duration {
		return in(s.resume, l.command(s.tree, append([]string{l.ferry}, args...)...))
	}
	for _, args := range [][]string{{"ls"}, {"show", "commit-0"}} {
		times := medians(4*l.rounds, command(many, args...), command(few, args...))
		if args[0] == "ls" {
			l.versus("`ls`", times[0], times[1], "with 20 runs", 1.2)
		} else {
			l.versus("`show NAME`", times[0], times[1], "with 20 runs", 0)
		}
	}
	times := medians(min(l.rounds, 3), command(many, "gc"), command(some, "gc"))
	l.versus("`gc` that removes no run", times[0], times[1], "with 200 runs", 11)
	times = medians(l.rounds, in(many.resume, l.warmTrip(many.tree)), in(few.resume, l.warmTrip(few.tree)))
	l.versus("warm trip, 100 files", times[0], times[1], "with 20 runs", 1.2)
	removeAll := func(s agedState) time.Duration {
		took := command(s, "gc", "--max-age", "0s")()
		left := len(state.Names(filepath.Join(s.dir, "runs"))) + len(state.Names(filepath.Join(s.dir, "node/runs")))
		check(left == 0, "gc has left %d folders of runs", left)
		return took
	}
	tenth := removeAll(some)
	l.versus("`gc` that removes every run", removeAll(many), tenth, "with 200 runs", 11)
}
