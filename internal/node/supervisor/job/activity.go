//go:build linux

package job

import (
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/activity"
	"github.com/ferry/ferry/internal/protocol"
)

// A pty is a job's terminal, as package activity needs it.
type pty struct {
	master *os.File
	// answers says whether ferry is to answer a program's question to its terminal.
	answers func() bool
	// answering is set while an answer is on its way, since the program need not read it.
	answering atomic.Bool
}

// Mode returns the zero Mode once the pty is closed.
func (p *pty) Mode() (mode activity.Mode) {
	raw, err := p.master.SyscallConn()
	if err != nil {
		return mode
	}
	_ = raw.Control(func(fd uintptr) {
		foreground, _ := unix.IoctlGetUint32(int(fd), unix.TIOCGPGRP) // 0 for a group that this process cannot see
		mode.Foreground = int(foreground)
		if settings, err := unix.IoctlGetTermios(int(fd), unix.TCGETS); err == nil {
			mode.Lines = settings.Lflag&unix.ICANON != 0
			mode.Echo = settings.Lflag&unix.ECHO != 0
		}
	})
	return mode
}

// StatusAsked says yes, unless the user's own terminal is there to speak for itself.
func (p *pty) StatusAsked() {
	if !p.answering.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer p.answering.Store(false)
		if p.answers() {
			_, _ = p.master.WriteString(activity.StatusReply) // the command may have ended
		}
	}()
}

// isUnattended reports whether no client shows the console's output and passes on input.
func (c *Console) isUnattended() bool {
	c.clientsMu.Lock()
	defer c.clientsMu.Unlock()
	for _, client := range c.clients {
		if client.view.Owner && client.view.Output && !isClosed(client.gone) {
			return false
		}
	}
	return true
}

// Activity has a verdict on the console's job, or none if no command of the user's is running there.
func (c *Console) Activity() []activity.Verdict {
	j := c.currentJob()
	if j == nil || j.isOwn || j.ended.Load() {
		return nil
	}
	var signs activity.Signs
	if j.terminal != nil {
		signs = j.terminal.Signs()
	}
	return []activity.Verdict{activity.Decide(signs, j.meter.Turn())}
}

// Activity has a verdict on each command of the user's that is running.
func (t *Table) Activity() (verdicts []activity.Verdict) {
	t.mu.Lock()
	consoles := slices.Collect(maps.Values(t.consoles))
	t.mu.Unlock()
	for _, console := range consoles {
		verdicts = append(verdicts, console.Activity()...)
	}
	return verdicts
}

// Stop asks the console's job to end, and lets no other follow it.
func (c *Console) Stop() { c.steer(protocol.Control{Stop: true}) }
