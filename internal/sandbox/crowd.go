//go:build linux

package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/state"
)

// The crowd is every process of a sandbox but init, as init finds it in /proc.

const (
	// stopPatience is how long a process may run on after SIGSTOP.
	stopPatience = 20 * time.Second
	// sleepPatience is how long a process may stay in a system call that no signal
	// interrupts, before it counts as stopped: it will be before it runs again.
	sleepPatience = time.Second
)

// Fields of /proc/PID/stat, counted from after the name.
const (
	stateField      = 0
	parentField     = 1
	foregroundField = 5
)

// statField returns "" if the task at path is gone.
func statField(path string, field int) string {
	stat, _ := os.ReadFile(path + "/stat")
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); field < len(fields) {
		return string(fields[field])
	}
	return ""
}

func procDir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// crowd lists the processes by generation, eldest first. Where init is not
// process 1 it has only its descendants.
func crowd() (generations [][]int) {
	self := os.Getpid()
	children := map[int][]int{}
	for _, name := range state.Names("/proc") {
		if pid, err := strconv.Atoi(name); err == nil && pid != self {
			if parent, err := strconv.Atoi(statField(procDir(pid), parentField)); err == nil {
				children[parent] = append(children[parent], pid)
			}
		}
	}
	next := children[self]
	if self == 1 {
		// Those that an engine's exec put here, and those whose parent just died.
		for parent, pids := range children {
			if parent != self && !state.Exists(procDir(parent)) {
				next = append(next, pids...)
			}
		}
	}
	for len(next) > 0 {
		generations, next = append(generations, next), nil
		for _, pid := range generations[len(generations)-1] {
			next = append(next, children[pid]...)
			delete(children, pid)
		}
	}
	return generations
}

// allThreadsIn reports whether each of pid's threads is in one of states, or gone.
func allThreadsIn(pid int, states string) bool {
	tasks := procDir(pid) + "/task/"
	return !slices.ContainsFunc(state.Names(tasks), func(task string) bool {
		return !strings.Contains(states, statField(tasks+task, stateField))
	})
}

const (
	deadStates   = "ZX"
	haltedStates = deadStates + "Tt"
)

// stopCrowd returns the processes that it stopped, in order, even if it fails.
// A parent has stopped before its children get the signal, or a shell would
// take their stop for the user's wish. Those that were stopped already stay out.
func stopCrowd() (stopped []int, err error) {
	signalled := map[int]bool{}
	for more := true; more; {
		more = false
		for _, generation := range crowd() {
			running := slices.DeleteFunc(generation, func(pid int) bool { return signalled[pid] || allThreadsIn(pid, haltedStates) })
			for _, pid := range running {
				if err := unix.Kill(pid, unix.SIGSTOP); err != nil && err != unix.ESRCH {
					return stopped, fmt.Errorf("process %d: %w", pid, err)
				}
				stopped, signalled[pid], more = append(stopped, pid), true, true
			}
			if err := awaitStop(running); err != nil {
				return stopped, err
			}
		}
	}
	return stopped, nil
}

func awaitStop(pids []int) error {
	started := time.Now()
	for _, pid := range pids {
		for !allThreadsIn(pid, haltedStates) {
			waited := time.Since(started)
			if waited > sleepPatience && allThreadsIn(pid, haltedStates+"D") {
				break
			} else if waited > stopPatience {
				return fmt.Errorf("process %d does not stop", pid)
			}
			time.Sleep(min(100*time.Microsecond+waited/4, 50*time.Millisecond))
		}
	}
	return nil
}

// continueCrowd goes from the youngest up, so no parent finds a child stopped.
func continueCrowd(stopped []int) {
	for _, pid := range slices.Backward(stopped) {
		_ = unix.Kill(pid, unix.SIGCONT)
	}
}

// killCrowd returns when no process can run any more.
func killCrowd() error {
	for started := time.Now(); ; {
		if os.Getpid() == 1 {
			_ = unix.Kill(-1, unix.SIGKILL) // in one step, which no fork can outrun
		}
		living := slices.DeleteFunc(slices.Concat(crowd()...), func(pid int) bool { return allThreadsIn(pid, deadStates) })
		if len(living) == 0 {
			return nil
		}
		for _, pid := range living {
			if err := unix.Kill(pid, unix.SIGKILL); err != nil && err != unix.ESRCH {
				return fmt.Errorf("killing process %d: %w", pid, err)
			}
		}
		time.Sleep(min(100*time.Microsecond+time.Since(started)/4, 50*time.Millisecond))
	}
}
