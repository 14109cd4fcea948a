//go:build linux

package node

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/sandbox/sys"
)

// A run's claim on a node is an abstract socket with a numbered name, so no claim is ever stale. See sys.ClaimName.
const claimPrefix = "@ferry-run-"

var errFull = errors.New("the node is full")

// claimPlace takes a place, unless limit is positive and so many are taken.
func claimPlace(limit int) (*os.File, error) {
	if limit > 0 && runsInFlight() >= limit {
		return nil, errFull
	}
	for place := 0; limit <= 0 || place < limit; place++ {
		if claim, err := sys.ClaimName(fmt.Sprint(claimPrefix, place)); !errors.Is(err, syscall.EADDRINUSE) {
			return claim, err
		}
	}
	return nil, errFull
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
