//go:build linux

package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/ferry/ferry"
)

func init() {
	register(suite{name: "results", title: "Large results, on `local`", rank: 40, measure: largeResults})
}

func largeResults(l *lab) {
	l.playOwnNode()
	measure := func(name, tree, script string) {
		l.trip(tree, "true")
		l.peak = 0
		record, _ := l.trip(tree, script)
		l.row(name+": capture to landed", ms(phases(record, "capture", "receive", "land")), "", "", "", true)
		l.memoryRow(name)
	}
	tree := l.generated(10_000)
	measure("10,000 changed files", tree, `for file in *[ES] area-*/*/*; do echo more >>"$file"; done`)
	status, _ := l.run(tree, "git", "status", "--porcelain")
	check(strings.Count(status, " M ") == 10_000, "%d files came home", strings.Count(status, " M "))

	tree = l.generated(100)
	measure("one file of 1 GiB, random", tree, fmt.Sprintf("head -c %d /dev/urandom >large; cksum large >sum", 1<<30))
	l.shell(tree, `test "$(cksum large)" = "$(cat sum)"`)
}

func phases(record ferry.Result, names ...string) (sum time.Duration) {
	for _, name := range names {
		sum += time.Duration(record.TimingsMS[name] * float64(time.Millisecond))
	}
	return sum
}
