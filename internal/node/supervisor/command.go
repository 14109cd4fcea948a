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

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
)

// grace is how long a command has between being asked to end and being killed.
const grace = 5 * time.Second

// A command is the user's program in its sandbox, with its streams.
type command struct {
	process  *sandbox.Process
	timeout  *time.Timer
	timedOut atomic.Bool

	outputs  [2]*os.File // read ends; nil where a stream shares another's
	drained  sync.WaitGroup
	released sync.Once
	screen   *screen // nil without a pty

	input    *os.File
	inputPty bool
}

func startCommand(box *sandbox.Sandbox, spec protocol.Command, logs [2]*log) (c *command, err error) {
	c = &command{inputPty: spec.Terminal[0]}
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
			c.screen = newScreen(c.process, logs[i], sandbox.Size(spec.Size))
			to = c.screen
		}
		if output != nil {
			c.drained.Go(func() { drain(output, to) })
		}
	}
	if spec.Timeout > 0 {
		c.timeout = time.AfterFunc(spec.Timeout, func() {
			c.timedOut.Store(true)
			c.stop()
		})
	}
	return c, nil
}

// drain copies an output to its log, until it ends or is released.
func drain(output *os.File, to io.Writer) {
	const largestPipe = 1 << 20
	buffer := make([]byte, 64<<10)
	if _, err := io.CopyBuffer(to, struct{ io.Reader }{output}, buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
		_ = output.Close()
		return
	}
	_ = output.SetReadDeadline(time.Time{})
	_, _ = io.CopyBuffer(to, io.LimitReader(buffered{output}, largestPipe), buffer)
	go func() {
		_, _ = io.Copy(io.Discard, output)
		_ = output.Close()
	}()
}

// buffered reads what has been written to a pipe or pty so far.
type buffered struct{ *os.File }

func (b buffered) Read(p []byte) (n int, err error) {
	raw, err := b.SyscallConn()
	if err == nil {
		err = raw.Read(func(fd uintptr) bool {
			n, _ = syscall.Read(int(fd), p)
			return true
		})
	}
	if err != nil || n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}

// release returns when all that a command which has ended wrote is in the logs.
// What its background processes write later is thrown away, and does not hurt them.
func (c *command) release() {
	c.released.Do(func() {
		if c.input != nil && !c.inputPty {
			_ = c.input.Close()
		}
		for _, output := range c.outputs {
			if output != nil {
				_ = output.SetReadDeadline(time.Unix(1, 0))
			}
		}
		c.drained.Wait()
	})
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
	time.AfterFunc(grace, func() { _ = c.process.Kill() })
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
		_ = c.process.Kill()
	}
	if size := wish.Resize; size != nil && c.screen != nil {
		if wish.Redraw {
			c.screen.redraw(sandbox.Size(*size))
		} else {
			c.screen.resize(sandbox.Size(*size))
		}
	}
	for i, broken := range wish.Broken {
		if broken && c.outputs[i] != nil {
			_ = c.outputs[i].Close()
		}
	}
}

// wait returns when the command's own process has ended.
func (c *command) wait() protocol.Ending {
	code, err := c.process.Wait()
	if c.timeout != nil {
		c.timeout.Stop()
	}
	return protocol.Ending{Code: code, TimedOut: c.timedOut.Load(), Lost: err != nil, OutOfMemory: c.process.OutOfMemory()}
}
