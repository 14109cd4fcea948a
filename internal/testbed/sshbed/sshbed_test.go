//go:build linux

package sshbed_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

func TestANodeServesUntilItIsClosed(t *testing.T) {
	testbed.Long(t)
	if err := sshbed.Check(); err != nil {
		testbed.Missing(t, err.Error())
	}
	node, err := sshbed.Start(sshbed.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	dir := t.TempDir()
	testbed.Write(t, dir, map[string]string{"config": node.SSHConfig("node")})
	ssh := func(script string) (string, error) {
		out, err := exec.Command("ssh", "-F", filepath.Join(dir, "config"), "-o", "BatchMode=yes", "node", script).CombinedOutput()
		return string(out), err
	}

	const delay = 20 * time.Millisecond
	node.SetDelay(delay)
	began := time.Now()
	if out, err := ssh("id -un; ip route; sleep 1000 >/dev/null 2>&1 &"); out != sshbed.User+"\n" || time.Since(began) < 4*delay {
		t.Fatalf("after %v: %q, %v\n%s", time.Since(began), out, err, node.Log())
	}
	node.SetDelay(0)
	node.CutAfter(100_000)
	if out, err := ssh("head -c 200000 /dev/zero"); err == nil || len(out) > 100_000 {
		t.Errorf("%d bytes passed a cut: %v", len(out), err)
	}
	pids := node.Pids()
	if err := node.Reboot(); err != nil {
		t.Fatal(err)
	}
	for _, pid := range pids {
		if state.Exists(fmt.Sprint("/proc/", pid)) {
			t.Errorf("process %d outlived the reboot", pid)
		}
	}
	if out, err := ssh("true"); err != nil {
		t.Errorf("after the reboot: %s", out)
	}
	if err := node.Close(); err != nil || state.Exists(node.Home) || len(pids) < 3 {
		t.Errorf("closing: %v; the processes were %v", err, pids)
	}
}
