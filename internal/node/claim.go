//go:build linux

package node

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// A run's claim on a node is an abstract socket with a numbered name. The
// kernel makes taking one atomic, shows it to every user of the machine, and
// frees it when its last holder dies, so no claim is ever stale.
const claimPrefix = "@ferry-run-"

var errFull = errors.New("the node is full")

// claimPlace takes a place, unless limit is positive and so many are taken.
func claimPlace(limit int) (*os.File, error) {
	if limit > 0 && runsInFlight() >= limit {
		return nil, errFull
	}
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = errFull
	for place := 0; errors.Is(err, errFull) && (limit <= 0 || place < limit); place++ {
		if err = syscall.Bind(fd, &syscall.SockaddrUnix{Name: fmt.Sprint(claimPrefix, place)}); errors.Is(err, syscall.EADDRINUSE) {
			err = errFull
		}
	}
	if err != nil {
		_ = syscall.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "claim"), nil
}

func runsInFlight() int {
	sockets, _ := os.ReadFile("/proc/net/unix")
	// The list is not read in one step, so it can show a socket twice.
	places := map[string]bool{}
	for line := range strings.Lines(string(sockets)) {
		if _, place, ok := strings.Cut(line, " "+claimPrefix); ok {
			places[place] = true
		}
	}
	return len(places)
}
