//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// hangTimeout is how long a command may take before it counts as hung.
const hangTimeout = 2 * time.Minute

// An outcome is a program that has ended.
type outcome struct {
	args           []string
	stdout, stderr string
	code           int
	hung           bool
}

func (o outcome) String() string {
	return strings.TrimSpace(fmt.Sprintf("$ %.150s: exit %d\n%.200s%.1500s", strings.Join(o.args, " "), o.code, o.stdout, o.stderr))
}

// call runs a program in the checkout, as the lane's user. If running is not nil, it holds the process while that
// runs.
func (l *lane) call(running *atomic.Pointer[os.Process], args ...string) outcome {
	ctx, cancel := context.WithTimeout(context.Background(), hangTimeout)
	defer cancel()
	// env finds the program by the lane's PATH, and becomes it.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", args...)
	var stdout, stderr strings.Builder
	cmd.Dir = l.checkout
	cmd.Env = l.env
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = 5 * time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: uint32(l.uid), Gid: uint32(l.uid)}}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) } // Go then says where it hangs
	if err := cmd.Start(); err != nil {
		return outcome{args: args, stderr: err.Error(), code: -1}
	}
	if running != nil {
		running.Store(cmd.Process)
		defer running.Store(nil)
	}
	_ = cmd.Wait() // the state says how it ended
	o := outcome{args, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), ctx.Err() != nil}
	if o.hung {
		l.find("user %d: %q hung:\n%s", l.uid, args, o.stderr)
	}
	return o
}

// A process is one of a lane's, here, in a container or on its node.
type process struct {
	pid  int
	args []string
}

// is reports whether the program's name starts with name, and its first argument is verb, if that is given.
func (p process) is(name, verb string) bool {
	return strings.HasPrefix(filepath.Base(p.args[0]), name) && (verb == "" || len(p.args) > 1 && p.args[1] == verb)
}

func (l *lane) processesHere() []process {
	var pids []int
	for _, name := range state.Names("/proc") {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return processesOf(l.uid, pids)
}

// processesOnNode leaves out sshd's own.
func (l *lane) processesOnNode() []process {
	return slices.DeleteFunc(processesOf(sshbed.UID, l.node.Pids()), func(p process) bool { return strings.HasPrefix(p.args[0], "sshd") })
}

func processesOf(uid int, pids []int) (found []process) {
	for _, pid := range pids {
		// One that has ended, or waits to be reaped, has neither.
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if strings.Contains(string(status), fmt.Sprintf("\nUid:\t%d\t", uid)) {
			if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); len(line) > 0 {
				found = append(found, process{pid, strings.Split(strings.TrimRight(string(line), "\x00"), "\x00")})
			}
		}
	}
	return found
}
