//go:build linux

// Bench measures ferry beside its peers, in the same run, and prints a table.
// The SSH part needs root, sshd and rsync. See docs/performance.md.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/state"
)

type part struct {
	name    string
	measure func(*lab)
}

// ssh comes last: its servers are children that stay, and the other parts wait for all children.
var parts = []part{{"cold", cold}, {"warm", warm}, {"rules", rules}, {"results", largeResults}, {"landing", landing}, {"ssh", overSSH}}

func main() {
	rounds := flag.Int("rounds", 15, "timed rounds of each short measurement; long ones get a fifth")
	only := flag.String("only", "", "a comma list of parts: cold, warm, rules, results, landing, ssh")
	flag.Parse()
	if err := run(max(*rounds, 1), *only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(rounds int, only string) (err error) {
	dir, err := os.MkdirTemp("", "ferry-bench")
	if err != nil {
		return err
	}
	defer func() { _ = state.RemoveAll(dir) }()
	defer func() {
		switch stop := recover().(type) {
		case nil:
		case failure:
			err = stop.error
		default:
			panic(stop)
		}
	}()
	l := newLab(dir, rounds)
	fmt.Println("| measure | ferry | peer | result | goal |\n| --- | --- | --- | --- | --- |")
	for _, p := range parts {
		if only == "" || slices.Contains(strings.Split(only, ","), p.name) {
			p.measure(l)
		}
	}
	return nil
}

// A failure ends the benchmark: no figure stands on a step that went wrong.
type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func row(measure, ferry, peer, result, goal string, met bool) {
	if goal != "" && !met {
		goal += ": **missed**"
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", measure, ferry, peer, result, goal)
}
