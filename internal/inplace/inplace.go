// Package inplace runs a command where ferry is started inside one of its own sandboxes.
// That sandbox already contains the command and will bring its edits home, so the command simply runs.
package inplace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/spec"
)

// Run returns a run that is never nil, and is kept nowhere.
func Run(ctx context.Context, dir string, options settings.Values, streams call.Streams) (*runs.Run, error) {
	run := &runs.Run{Record: runs.Record{Command: options.Command, Name: options.Name, Started: time.Now()}}
	run.Node.Name = "local"
	if flag := options.RefusedInPlace(); flag != "" {
		return run, Refuse(flag)
	}
	if info, err := os.Stat(dir + "/."); dir != "" && (err != nil || !info.IsDir()) {
		return run, fault.New(fault.Usage, "cannot use the folder %q", dir).WithHint("give -C a folder that exists")
	}
	run.Ending = execute(ctx, dir, options, streams)
	return run, run.Apply(runs.Received{At: time.Now()})
}

// Refuse is the error for something that cannot be had inside a sandbox.
func Refuse(what string) error {
	return fault.New(fault.Uncontained, "this is already a ferry sandbox, where commands run in place, so %s cannot be honoured", what).
		WithHint("do without %s, or start this outside the sandbox", what)
}

func execute(ctx context.Context, dir string, options settings.Values, streams call.Streams) protocol.Ending {
	if options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Timeout)
		defer cancel()
	}
	cmd := exec.CommandContext(ctx, options.Command[0], options.Command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), spec.Environment(options.Env)...)
	cmd.Stdin = streams.Stdin
	cmd.Stdout = streams.Stdout
	cmd.Stderr = streams.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Start(); err != nil {
		if streams.Stderr != nil {
			_, _ = fmt.Fprintln(streams.Stderr, err)
		}
		// These are the codes that a shell gives.
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return protocol.Ending{Code: 127}
		}
		return protocol.Ending{Code: 126}
	}
	waitPassingSignals(cmd, streams.Signals)
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	ending := protocol.Ending{Code: status.ExitStatus(), TimedOut: options.Timeout > 0 && errors.Is(ctx.Err(), context.DeadlineExceeded)}
	if status.Signaled() {
		ending.Code = 128 + int(status.Signal())
	}
	return ending
}

func waitPassingSignals(cmd *exec.Cmd, signals <-chan os.Signal) {
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case signal, isOpen := <-signals:
			if plain, isPlain := signal.(protocol.PlainSignal); isPlain {
				signal = syscall.Signal(plain)
			}
			if isOpen {
				_ = cmd.Process.Signal(signal)
			} else {
				signals = nil // no more can come
			}
		case <-ended:
			return
		}
	}
}
