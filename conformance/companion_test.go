//go:build linux

package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// companions returns the id of the process that keeps each of the world's runs, by the run's id.
func (w *world) companions() map[string]int {
	found := map[string]int{}
	procs, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range procs {
		cmdline, _ := os.ReadFile(proc + "/cmdline")
		args := strings.Split(string(cmdline), "\x00")
		if len(args) != 4 || args[1] != "renew" || !strings.HasPrefix(args[0], binDir) && !strings.HasPrefix(args[0], w.base) {
			continue
		}
		// Other worlds share the program, and each has its own state folder.
		variables, _ := os.ReadFile(proc + "/environ")
		if slices.Contains(strings.Split(string(variables), "\x00"), "FERRY_HOME="+w.stateDir) {
			var pid int
			_, _ = fmt.Sscanf(proc, "/proc/%d", &pid)
			found[args[2]] = pid
		}
	}
	return found
}

func (w *world) awaitCompanion(run string) (pid int) {
	w.Helper()
	w.eventually("the run has a companion", func() bool {
		pid = w.companions()[run]
		return pid != 0
	})
	return pid
}

func (w *world) awaitNoCompanion() {
	w.Helper()
	w.eventually("no companion is left", func() bool { return len(w.companions()) == 0 })
}

func (w *world) killCompanion(run string) {
	w.Helper()
	pid := w.awaitCompanion(run)
	w.check(syscall.Kill(pid, syscall.SIGKILL))
	// Its descriptors are closed when its last thread has gone.
	w.eventually("the companion is dead", func() bool {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		return len(threads) <= 1 && len(w.companions()) == 0
	})
}
