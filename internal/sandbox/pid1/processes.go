//go:build linux

package pid1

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

// Init finds the other processes of its sandbox in /proc.

const (
	// stopTimeout is how long a process may run on after SIGSTOP.
	stopTimeout = 20 * time.Second
	// sleepTimeout is how long a process may stay in a system call that no signal interrupts
	// before it counts as stopped. It will stop before it runs any more of its own code.
	sleepTimeout = time.Second
)

// Fields of /proc/PID/stat, counted from after the name.
const (
	stateField      = 0
	parentField     = 1
	foregroundField = 5
)

// statField returns a field of the stat file in the /proc folder path, or "" if that task is gone.
func statField(path string, field int) string {
	stat, _ := os.ReadFile(path + "/stat")
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); field < len(fields) {
		return string(fields[field])
	}
	return ""
}

func procDir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// processes lists every process but init, by generation: init's children first, then theirs. Where init is not process
// 1, it lists only init's descendants.
func processes() (generations [][]int) {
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
		// Process 1 also answers for those that an engine's exec put here, and for those whose parent has just died.
		for parent, pids := range children {
			if parent != self && !state.Exists(procDir(parent)) {
				next = append(next, pids...)
			}
		}
	}
	for len(next) > 0 {
		generation := next
		generations = append(generations, generation)
		next = nil
		for _, pid := range generation {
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

// stopProcesses stops every other process, and returns those that it stopped, in order, even if it fails. A parent is
// stopped before its children, since a shell that saw its child stop would report a stopped job. Processes that were
// stopped already are left out.
func stopProcesses() (stopped []int, err error) {
	signalled := map[int]bool{}
	for more := true; more; {
		more = false
		for _, generation := range processes() {
			running := slices.DeleteFunc(generation, func(pid int) bool { return signalled[pid] || allThreadsIn(pid, haltedStates) })
			for _, pid := range running {
				if err := unix.Kill(pid, unix.SIGSTOP); err != nil && err != unix.ESRCH {
					return stopped, fmt.Errorf("process %d: %w", pid, err)
				}
				stopped = append(stopped, pid)
				signalled[pid] = true
				more = true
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
			if waited > sleepTimeout && allThreadsIn(pid, haltedStates+"D") {
				break
			} else if waited > stopTimeout {
				return fmt.Errorf("process %d does not stop", pid)
			}
			time.Sleep(min(100*time.Microsecond+waited/4, 50*time.Millisecond))
		}
	}
	return nil
}

// continueProcesses continues children before their parents, so that no parent finds a child stopped.
func continueProcesses(stopped []int) {
	for _, pid := range slices.Backward(stopped) {
		_ = unix.Kill(pid, unix.SIGCONT)
	}
}

// killProcesses kills every other process but spared, which may be 0, and returns when none of them can run any more.
func killProcesses(spared int) error {
	toAll := unix.SIGKILL
	if spared != 0 {
		toAll = unix.SIGSTOP
		defer continueProcesses([]int{spared})
	}
	isLeft := func(pid int) bool { return pid == spared || allThreadsIn(pid, deadStates) }
	for started := time.Now(); ; {
		if os.Getpid() == 1 {
			_ = unix.Kill(-1, toAll) // in one step, which no fork can outrun
		}
		living := slices.DeleteFunc(slices.Concat(processes()...), isLeft)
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
