//go:build linux

package node

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// inOwnNetwork runs the test again where no other run's claims show, and
// reports whether this is that run.
func inOwnNetwork(t *testing.T) bool {
	const inside = "FERRY_TEST_OWN_NETWORK"
	if os.Getenv(inside) != "" {
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(cmd.Environ(), inside+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET}
	if out, err := cmd.CombinedOutput(); cmd.Process == nil {
		testbed.Missing(t, "user namespaces")
	} else if err != nil {
		t.Errorf("%s", out)
	}
	return false
}

func TestClaimsNeverPassTheLimitAndEndWithTheirHolder(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	const limit = 5
	claims := make(chan *os.File, 50)
	var claiming sync.WaitGroup
	for range cap(claims) {
		claiming.Go(func() {
			if claim, err := claimPlace(limit); err == nil {
				claims <- claim
			} else if !errors.Is(err, errFull) {
				t.Error(err)
			}
		})
	}
	if claiming.Wait(); len(claims) != limit || runsInFlight() != limit {
		t.Fatalf("%d claims were granted, and %d show", len(claims), runsInFlight())
	}
	unlimited, err := claimPlace(0)
	if err != nil {
		t.Fatal(err)
	}
	(<-claims).Close()
	if _, err := claimPlace(limit); !errors.Is(err, errFull) {
		t.Errorf("a claim with no limit did not count: %v", err)
	}
	unlimited.Close()
	if _, err := claimPlace(limit); err != nil {
		t.Errorf("a place was not freed: %v", err)
	}
}
