package ferry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/runs"
)

// runInPlace is Run inside one of ferry's own sandboxes. That already contains
// the command and will bring its edits home, so it simply runs.
func runInPlace(ctx context.Context, dir string, options Options) (*Result, error) {
	run := &runs.Run{Record: runs.Record{Command: options.Command, Name: options.Name, Started: time.Now()}}
	run.Node.Name = "local"
	err := refuseInPlace(options)
	if err == nil {
		run.Ending.Code, run.Ending.TimedOut, err = execute(ctx, dir, options)
	}
	if err == nil {
		run.State, run.Collected, run.Ended = runs.Unchanged, true, time.Now()
	}
	described, err := conclude(run, err)
	described.Sandbox = "inherited"
	return described, err
}

func refuseInPlace(o Options) error {
	set := func(flag *bool) bool { return flag != nil && *flag }
	given := slices.Concat(o.Sandbox.flagsGiven(), o.Network.flagsGiven(), o.Agent.flagsGiven(), o.Tools.flagsGiven())
	for _, flag := range []struct {
		name  string
		given bool
	}{
		{"--hold", set(o.Hold)}, {"--strict", set(o.Strict)}, {"--fresh", set(o.Fresh)}, {"--branch", o.Branch != ""},
		{"--on", o.On != ""}, {"--ref", o.Ref != ""}, {"--from", o.From != ""}, {"-d", o.Detach},
		{"--withhold", len(o.Withhold) > 0}, {"--history", o.History != ""}, {"--no-workspace", o.NoWorkspace}, {"--check", o.Check != ""},
		{"--source", len(o.Sources) > 0}, {"--mount", len(o.Mounts) > 0}, {"--file", len(o.Files) > 0}, {"--sync", len(o.Sync) > 0},
	} {
		if flag.given {
			given = append(given, flag.name)
		}
	}
	if len(given) == 0 {
		return nil
	}
	return cannotInPlace(given[0])
}

func cannotInPlace(what string) error {
	return fault.New(fault.Uncontained, "this is already a ferry sandbox, where commands run in place, so %s cannot be honoured", what).
		WithHint("do without %s, or start this outside the sandbox", what)
}

func execute(ctx context.Context, dir string, options Options) (code int, timedOut bool, err error) {
	if info, err := os.Stat(dir + "/."); dir != "" && (err != nil || !info.IsDir()) {
		return 0, false, fault.New(fault.Usage, "cannot use the folder %q", dir).WithHint("give -C a folder that exists")
	}
	if options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Timeout)
		defer cancel()
	}
	cmd := exec.CommandContext(ctx, options.Command[0], options.Command[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, options.Stdin, options.Stdout, options.Stderr
	cmd.Env = append(cmd.Environ(), environment(options.Env)...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	if err := cmd.Start(); err != nil {
		if options.Stderr != nil {
			_, _ = fmt.Fprintln(options.Stderr, err)
		}
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return 127, false, nil
		}
		return 126, false, nil
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case signal := <-options.Signals:
			_ = cmd.Process.Signal(signal)
		case <-ended:
			if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				code = 128 + int(status.Signal())
			} else {
				code = status.ExitStatus()
			}
			return code, options.Timeout > 0 && errors.Is(ctx.Err(), context.DeadlineExceeded), nil
		}
	}
}
