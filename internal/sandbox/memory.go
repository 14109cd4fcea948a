//go:build linux

package sandbox

import (
	"fmt"
	"strings"
)

// OutOfMemory reports whether the kernel has killed a process inside because
// the sandbox reached its memory limit. It may be called after Close.
func (s *Sandbox) OutOfMemory() bool { return s.countOOMKills() > 0 }

// OutOfMemory reports whether the kernel killed a process of the sandbox for memory
// while this command ran. It may be called after Wait has returned.
func (p *Process) OutOfMemory() bool {
	select {
	case <-p.exited:
		return p.outOfMemory
	default:
		return p.sandbox.countOOMKills() > p.oomKillsBefore
	}
}

// countOOMKills returns how many processes the kernel has killed for memory.
// Once the cgroup is gone or its file is closed, that is the last count that could be read.
func (s *Sandbox) countOOMKills() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.init.OOMEvents == nil {
		return s.oomKills
	}
	text := make([]byte, 1024)
	n, _ := s.init.OOMEvents.ReadAt(text, 0)
	if _, count, ok := strings.Cut(string(text[:n]), "oom_kill "); ok {
		_, _ = fmt.Sscan(count, &s.oomKills)
	}
	return s.oomKills
}
