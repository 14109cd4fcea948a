//go:build linux

// Bench measures ferry beside its peers, in the same run, and prints tables.
// Most suites need root. See docs/dev/performance.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/state"
)

// A suite is one table. It gets a lab of its own.
type suite struct {
	// name picks it on the command line, and title heads its table.
	name, title string
	// rank orders the tables, lowest first.
	rank    int
	measure func(*lab)
}

var suites []suite

// register adds a suite. The file that holds it calls this from init.
func register(s suite) {
	suites = append(suites, s)
	slices.SortFunc(suites, func(a, b suite) int { return cmp.Or(a.rank-b.rank, cmp.Compare(a.name, b.name)) })
}

type options struct {
	rounds         int
	trees          string
	prepare, write bool
}

func main() {
	var o options
	cache, _ := os.UserCacheDir()
	flag.IntVar(&o.rounds, "rounds", 15, "timed rounds of each short measurement")
	flag.StringVar(&o.trees, "trees", filepath.Join(cmp.Or(cache, os.TempDir()), "ferry-bench"),
		"the `folder` that keeps the large trees between runs")
	flag.BoolVar(&o.prepare, "prepare", false, "build the large trees, and measure nothing")
	flag.BoolVar(&o.write, "write", false, "put the figures in docs/dev/performance.md and its chart")
	flag.Usage = usage
	flag.Parse()
	chosen, err := choose(flag.Args())
	if err == nil {
		err = run(chosen, o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: go run ./bench [flags] [suite...]")
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "suites:")
	for _, s := range suites {
		fmt.Fprintf(os.Stderr, "  %-12s%s\n", s.name, s.title)
	}
}

func choose(names []string) ([]suite, error) {
	if len(names) == 0 {
		return suites, nil
	}
	var chosen []suite
	for _, name := range names {
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no suite %q; -help lists them, and flags go before them", name)
		}
		chosen = append(chosen, suites[i])
	}
	return chosen, nil
}

// run goes on after a suite that fails, and writes each table as soon as it has it.
func run(chosen []suite, o options) error {
	dir, err := os.MkdirTemp("", "ferry-bench")
	if err != nil {
		return err
	}
	// Nothing is deleted until the end: ext4 is slow to reuse inodes that were just freed.
	defer func() {
		fmt.Fprintln(os.Stderr, "bench: deleting", dir)
		_ = state.RemoveAll(dir)
	}()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var site *site
	if err := attempt(func() { site = newSite(ctx, dir, o) }); err != nil {
		return err
	}
	if o.prepare {
		return attempt(site.newLab("prepare").prepare)
	}
	var failures []error
	for _, s := range chosen {
		if ctx.Err() != nil {
			break
		}
		fmt.Printf("\n### %s\n\n%s", s.title, tableHead)
		began := time.Now()
		err := attempt(func() {
			l := site.newLab(s.name)
			defer l.close()
			s.measure(l)
			if o.write {
				l.publish(s)
			}
		})
		if _, skipped := errors.AsType[lacking](err); skipped {
			fmt.Fprintf(os.Stderr, "bench: %s is skipped: %v\n", s.name, err)
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		fmt.Fprintf(os.Stderr, "bench: %s took %.0f s\n", s.name, time.Since(began).Seconds())
	}
	return errors.Join(failures...)
}

// A failure is a panic that ends a suite, so that no figure is reported after a step that went wrong.
type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// check ends the suite unless ok.
func check(ok bool, format string, args ...any) {
	if !ok {
		must(fmt.Errorf(format, args...))
	}
}

// lacking names what this machine does not have.
type lacking string

func (l lacking) Error() string { return "it needs " + strings.TrimSpace(string(l)) }

// need skips the suite if err, which names a component, is not nil.
func need(err error) {
	if err != nil {
		must(lacking(err.Error()))
	}
}

// attempt calls do, and returns the failure that ended it, if any.
func attempt(do func()) (err error) {
	defer func() {
		switch stop := recover().(type) {
		case nil:
		case failure:
			err = stop.error
		default:
			panic(stop)
		}
	}()
	do()
	return nil
}
