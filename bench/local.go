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

func cold(l *lab) {
	tree, peak, round := l.goroot(), int64(0), 0
	files, _ := l.run(tree, "git", "ls-files", "-z")
	env := l.env
	// Nothing is deleted between rounds: ext4 is slow to reuse inodes that were just freed.
	times := medians(max(l.rounds/5, 1), func() time.Duration {
		round++
		l.run(l.dir, "sync")
		l.peak, l.env = 0, append(env[:len(env):len(env)], fmt.Sprint("FERRY_HOME=", l.path("cold-"), round))
		_, took := l.trip(tree, "test -s src/fmt/print.go")
		peak, l.env = max(peak, l.peak), env
		return took
	}, func() time.Duration {
		l.run(l.dir, "sync")
		_, took := l.run(l.dir, "git", "clone", "-q", "--no-local", tree, fmt.Sprint("clone-", round))
		return took
	})
	r := ratio(times[0], times[1])
	row(fmt.Sprintf("first trip, GOROOT (%d files)", strings.Count(files, "\x00")), ms(times[0]), ms(times[1])+" `git clone --no-local`",
		fmt.Sprintf("%.2f×", r), "at most 0.75×", r <= 0.75)
	l.peak = peak
	l.memoryRow("first trip, GOROOT")
}

func warm(l *lab) {
	for _, t := range []struct{ name, dir string }{{"GOROOT", l.goroot()}, {"78,000 files", l.generated(78_000)}} {
		l.trip(t.dir, "true")
		l.run(l.dir, "sync")
		l.peak = 0
		var moved int64
		times := medians(l.rounds, roundTrip(t.dir, func() time.Duration {
			record, took := l.trip(t.dir, warmScript)
			moved = max(moved, record.BytesSent+record.BytesReceived)
			return took
		}), func() time.Duration {
			_, took := l.run(t.dir, "git", "status")
			return took
		})
		r := ratio(times[0], times[1])
		row("warm trip, "+t.name, ms(times[0]), ms(times[1])+" `git status`", fmt.Sprintf("%.1f×", r), "at most 4×", r <= 4)
		row("warm trip, "+t.name+": on the stream", fmt.Sprintf("%d KiB", moved>>10), "", "", "under 64 KiB", moved < 64<<10)
		l.memoryRow("warm trip, " + t.name)
	}
}

// rules compares a checkout that has secrets, committed and not, with the same
// one under --allow '*', where no rule withholds anything.
func rules(l *lab) {
	tree := l.goroot()
	l.run(tree, "sh", "-ec", "echo PASSWORD=committed >prod.env; git add prod.env; git commit -qm secret; echo PASSWORD=local >.env")
	defer l.run(tree, "rm", ".env")
	if record, _ := l.trip(tree, "test ! -e .env; test ! -e prod.env"); len(record.Withheld) < 2 {
		must(fmt.Errorf("only %v were withheld", record.Withheld))
	}
	l.trip(tree, "test -s .env", "--allow", "*")
	l.run(l.dir, "sync")
	// Each trip follows one under the same rules, as a user's would.
	twice := func(trip func() time.Duration) func() time.Duration {
		return func() time.Duration {
			trip()
			return trip()
		}
	}
	times := medians(l.rounds, twice(l.warmTrip(tree)), twice(l.warmTrip(tree, "--allow", "*")))
	r := ratio(times[0], times[1])
	row("warm trip, GOROOT with secrets", ms(times[0]), ms(times[1])+" ferry `--allow '*'`", fmt.Sprintf("%.2f×", r), "at most 1.10×", r <= 1.1)
}

func largeResults(l *lab) {
	tree := l.generated(10_000)
	l.trip(tree, "true")
	l.peak = 0
	record, _ := l.trip(tree, `for file in *[ES] area-*/*/*; do echo more >>"$file"; done`)
	if status, _ := l.run(tree, "git", "status", "--porcelain"); strings.Count(status, " M ") != 10_000 {
		must(fmt.Errorf("%d files came home", strings.Count(status, " M ")))
	}
	home := func() string {
		return fmt.Sprintf("%.0f ms", record.TimingsMS["capture"]+record.TimingsMS["receive"]+record.TimingsMS["land"])
	}
	row("10,000 changed files: capture to landed", home(), "", "", "", true)
	l.memoryRow("10,000 changed files")

	tree = l.generated(100)
	l.trip(tree, "true")
	l.peak = 0
	const size = 2 << 30
	record, _ = l.trip(tree, fmt.Sprintf("head -c %d /dev/urandom >large; cksum large >sum", size))
	row("one 2 GiB file: capture to landed", home(), "", "", "", true)
	l.memoryRow("one 2 GiB file")
	l.run(tree, "sh", "-ec", `test "$(cksum large)" = "$(cat sum)"`)
	l.run(tree, l.path("ferry"), "drop")
	must(os.Remove(filepath.Join(tree, "large")))
	must(state.RemoveAll(l.path("state/node")))
}

func landing(l *lab) {
	apply := func(tree string) func() time.Duration {
		return roundTrip(tree, func() time.Duration {
			l.trip(tree, warmScript, "--hold")
			_, took := l.run(tree, l.path("ferry"), "apply")
			return took
		})
	}
	large, small := apply(l.generated(78_000)), apply(l.generated(1000))
	large()
	l.run(l.dir, "sync")
	times := medians(l.rounds, large, small)
	more := times[0] - times[1]
	row("`ferry apply` of one file, 78,000 files", ms(times[0]), ms(times[1])+" with 1,000 files", fmt.Sprintf("%+.1f ms", more.Seconds()*1000),
		"within 20 ms", more <= 20*time.Millisecond)
}
