//go:build linux

package sandbox

import (
	"fmt"
	"strings"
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
