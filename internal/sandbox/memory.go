//go:build linux

package sandbox

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// OutOfMemory reports whether the kernel has killed a process inside because
// the sandbox reached its memory limit. It may be called after Close.
func (s *Sandbox) OutOfMemory() bool { return s.countOOMKills() > 0 }

// OutOfMemory is like the Sandbox's, for the time that the command ran. It may
// be called once Wait has returned.
func (p *Process) OutOfMemory() bool {
	select {
	case <-p.exited:
		return p.outOfMemory
	default:
		return p.sandbox.countOOMKills() > p.oomKillsBefore
	}
}

// oomScore is init's oom_score_adj. Commands inherit a higher one, so that the
// kernel kills them for memory, however small they are, before it kills init.
// Where it cannot be set, the kernel goes by size alone.
type oomScore struct{ fd, own int }

func openOOMScore() (score oomScore) {
	score.fd, _ = unix.Open("/proc/self/oom_score_adj", unix.O_RDWR|unix.O_CLOEXEC, 0)
	text := make([]byte, 16)
	if n, err := unix.Read(score.fd, text); err == nil {
		score.own, _ = strconv.Atoi(strings.TrimSpace(string(text[:n])))
	}
	return score
}

func (o oomScore) raise() (restore func()) {
	const step, highest = 500, 1000
	set := func(score int) { _, _ = unix.Write(o.fd, []byte(strconv.Itoa(score))) }
	set(min(o.own+step, highest))
	return func() { set(o.own) }
}

// countOOMKills returns the last count that it could read, once the cgroup is gone.
func (s *Sandbox) countOOMKills() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.oomEvents == nil {
		return s.oomKills
	}
	text := make([]byte, 1024)
	n, _ := s.oomEvents.ReadAt(text, 0)
	if _, count, ok := strings.Cut(string(text[:n]), "oom_kill "); ok {
		_, _ = fmt.Sscan(count, &s.oomKills)
	}
	return s.oomKills
}

func (s *Sandbox) closeOOMEvents() {
	s.countOOMKills()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.oomEvents != nil {
		_ = s.oomEvents.Close()
		s.oomEvents = nil
	}
}
