//go:build linux

package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// firstUID is the first user's. Each has an account only in the soak's mount namespace.
const firstUID = 54500

// runUntilInterrupt leaves the caller time to remove the work folder after Ctrl-C.
func runUntilInterrupt(cmd *exec.Cmd) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		<-signals
		_ = cmd.Process.Kill()
	}()
	return cmd.Wait()
}

func soak(dir string) error {
	if os.Getppid() != 1 {
		return fmt.Errorf("%s is set, but this is not the soak's own pid namespace", workVariable)
	}
	syscall.Umask(0o022)
	uids, passwd := make([]int, *laneCount), "root:x:0:0::/root:/bin/sh\n"
	for i := range uids {
		uids[i] = firstUID + i
		passwd += fmt.Sprintf("user%d:x:%d:%[2]d::%s:/bin/sh\n", i, uids[i], homeOf(dir, uids[i]))
	}
	if err := os.WriteFile(dir+"/passwd", []byte(passwd), 0o644); err != nil {
		return err
	}
	if err := syscall.Mount(dir+"/passwd", "/etc/passwd", "", syscall.MS_BIND, ""); err != nil {
		return err
	}
	engine, err := enginebed.Start(enginebed.Options{Users: uids})
	if err != nil {
		return err
	}
	defer func() { _ = engine.Close() }()
	if err := engine.Image(enginebed.Busybox); err != nil {
		return err
	}
	t := &tally{counts: map[string]int{}}
	lanes := make([]*lane, len(uids))
	for i, uid := range uids {
		if lanes[i], err = newLane(dir, uid, engine, t); err != nil {
			return err
		}
		defer lanes[i].close()
	}
	log.Printf("seed %d: %d runs by %d users", *seed, *runCount, len(lanes))
	before, began := mounts(), time.Now()
	var working sync.WaitGroup
	for i, l := range lanes {
		working.Go(func() {
			for n := i; n < *runCount; n += len(lanes) {
				if e := newEpisode(l, n); wanted(e) {
					l.play(e)
				}
			}
			l.checkLeftovers()
		})
	}
	working.Wait()
	checkShared(t, engine, before)
	return t.report(time.Since(began))
}

const runsMade = "runs"

// A tally is what all users have seen. It is safe for concurrent use.
type tally struct {
	mutex    sync.Mutex
	counts   map[string]int
	findings int
}

func (t *tally) add(what string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.counts[what]++
	if what == runsMade && t.counts[what]%100 == 0 {
		log.Printf("%d runs made", t.counts[what])
	}
}

func (t *tally) peak(what string, value int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.counts[what] = max(t.counts[what], value)
}

func (t *tally) find(format string, args ...any) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.findings++
	log.Printf("FINDING: "+format, args...)
}

func (t *tally) report(took time.Duration) error {
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Printf("%8d  %s\n", t.counts[what], what)
	}
	fmt.Printf("%8d  findings, with seed %d, in %v\n", t.findings, *seed, took.Round(time.Second))
	if t.findings > 0 {
		return errors.New("it has findings")
	}
	return nil
}
