//go:build linux

package pid1

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// oomScore is init's oom_score_adj. Commands inherit a higher one, so that the
// kernel kills them for memory, however small they are, before it kills init.
// Where it cannot be set, the kernel goes by size alone.
type oomScore struct {
	fd, own int
	// limited says that the sandbox has limits. A score counts in thousandths of the memory
	// limit, and under a small one, half of that is less than init's own program takes.
	limited bool
}

func openOOMScore() (score oomScore) {
	score.fd, _ = unix.Open("/proc/self/oom_score_adj", unix.O_RDWR|unix.O_CLOEXEC, 0)
	text := make([]byte, 16)
	if n, err := unix.Read(score.fd, text); err == nil {
		score.own, _ = strconv.Atoi(strings.TrimSpace(string(text[:n])))
	}
	return score
}

// raise raises init's score, for a command to inherit, until restore is called.
func (o oomScore) raise() (restore func()) {
	const step, highest = 500, 1000
	set := func(score int) { _, _ = unix.Write(o.fd, []byte(strconv.Itoa(score))) }
	if o.limited {
		set(highest)
	} else {
		set(min(o.own+step, highest))
	}
	return func() { set(o.own) }
}
