//go:build linux

package supervisor

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
)

// grace is how long a command has between being asked to end and being killed.
const grace = 5 * time.Second

// flushAfter is how long a command runs before its workspace is synced, so
// that a crash of the node does not take the files that were sent.
const flushAfter = 30 * time.Second

// A command is the user's program in its sandbox, with its streams.
type command struct {
	box      *sandbox.Sandbox
	process  *sandbox.Process
	started  time.Time
	timers   []*time.Timer
	timedOut atomic.Bool

	outputs [2]*os.File // read ends; nil where a stream shares another's
	drained sync.WaitGroup
	// screen is the log of the pty, if there is one.
	screen *log
	modes  terminalModes

	writing  sync.Mutex
	input    *os.File
	inputPty bool
}

func startCommand(box *sandbox.Sandbox, spec protocol.Command, logs [2]*log, workspaceDir string) (c *command, err error) {
	c = &command{box: box, inputPty: spec.Terminal[0]}
	inside := sandbox.Command{Args: spec.Args, Env: spec.Env, Dir: spec.Dir}
	var errs [3]error
	if !spec.Terminal[0] {
		inside.Stdin, c.input, errs[0] = os.Pipe()
		defer inside.Stdin.Close()
	}
	if spec.Terminal[1] {
		inside.Terminal = new(sandbox.Size(spec.Size))
	} else {
		c.outputs[0], inside.Stdout, errs[1] = os.Pipe()
		defer inside.Stdout.Close()
	}
	if spec.OneOutput {
		inside.Stderr = inside.Stdout
	} else if !spec.Terminal[2] {
		c.outputs[1], inside.Stderr, errs[2] = os.Pipe()
		defer inside.Stderr.Close()
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	if c.process, err = box.Run(inside); err != nil {
		return nil, err
	}
	c.started = time.Now()
	if pty := c.process.Terminal(); pty != nil {
		if c.outputs[0] = pty; c.inputPty {
			c.input = pty
		}
	}
	if spec.NoInput && !c.inputPty {
		c.write(nil)
	}
	for i, output := range c.outputs {
		var to io.Writer = logs[i]
		if spec.Terminal[1] && i == 0 {
			to, c.screen = io.MultiWriter(to, &c.modes), logs[i]
		}
		c.drained.Go(func() {
			defer logs[i].finish()
			drain(output, to)
		})
	}
	c.timers = append(c.timers, time.AfterFunc(flushAfter, func() { flush(workspaceDir) }))
	if spec.Timeout > 0 {
		c.timers = append(c.timers, time.AfterFunc(spec.Timeout, func() {
			c.timedOut.Store(true)
			c.stop()
		}))
	}
	return c, nil
}

// drain copies an output to its log. If the log cannot be written the pipe is
// closed, so the command learns of it as it would of a full disk of its own.
func drain(output *os.File, to io.Writer) {
	if output != nil {
		defer output.Close()
		_, _ = io.CopyBuffer(to, struct{ io.Reader }{output}, make([]byte, 64<<10))
	}
}

func flush(dir string) {
	if file, err := os.Open(dir); err == nil {
		_ = unix.Syncfs(int(file.Fd()))
		_ = file.Close()
	}
}

// write passes on a chunk of stdin; an empty one ends it.
func (c *command) write(chunk []byte) {
	const endOfFile = "\x04"
	switch {
	case len(chunk) > 0:
		_, _ = c.input.Write(chunk) // a command need not read its input
	case c.inputPty:
		// The first may only hand over an unfinished line.
		_, _ = c.input.WriteString(endOfFile + endOfFile)
	default:
		_ = c.input.Close()
	}
}

func (c *command) stop() {
	_ = c.process.Signal(syscall.SIGTERM)
	time.AfterFunc(grace, func() { _ = c.box.Close() })
}

// control carries out a client's wishes. Errors mean that the command has ended.
func (c *command) control(wish protocol.Control) {
	if signal, ok := protocol.Signals[wish.Signal]; ok {
		_ = c.process.Signal(signal)
	}
	if wish.Stop {
		c.stop()
	}
	if wish.Kill {
		_ = c.box.Close()
	}
	if size := wish.Resize; size != nil && c.process.Terminal() != nil {
		if wish.Redraw {
			// The log may wait for a reader, whose word comes through here.
			go func() { _, _ = c.screen.Write(c.modes.replay()) }()
			// Many programs paint again only when the size has really changed.
			_ = c.process.Resize(sandbox.Size{Rows: size.Rows, Cols: size.Cols + 1})
			time.Sleep(50 * time.Millisecond)
		}
		_ = c.process.Resize(sandbox.Size(*size))
	}
	for i, broken := range wish.Broken {
		if broken && c.outputs[i] != nil {
			_ = c.outputs[i].Close()
		}
	}
}

// wait returns when the command has ended and nothing that it started is left.
func (c *command) wait() protocol.Ending {
	code, err := c.process.Wait()
	for _, timer := range c.timers {
		timer.Stop()
	}
	ending := protocol.Ending{Code: code, TimedOut: c.timedOut.Load(), Lost: err != nil}
	_ = c.box.Close()
	return ending
}
