//go:build linux

package cgroup

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/testbed"
)

// Plain folders stand in for cgroup v2, which not every machine that tests has.
func TestVersion2LimitsGoBesideThisProcess(t *testing.T) {
	top := t.TempDir()
	testbed.Write(t, top, map[string]string{
		"cgroup.procs": "", "cgroup.subtree_control": "cpu memory pids\n",
		"app.slice/cgroup.procs": "", "app.slice/cgroup.subtree_control": "memory pids\n",
	})
	mounts := []sys.MountInfo{{Root: "/", Point: top, FSType: "cgroup2"}}
	limits := limitsOf(protocol.Sandbox{Memory: 1 << 30, Pids: 99})
	for membership, parent := range map[string]string{"0::/app.slice/term.scope": top + "/app.slice", "0::/": top} {
		plan, err := newPlan(limits, membership, mounts)
		must(t, err)
		if got := slices.Collect(maps.Keys(plan)); !slices.Equal(got, []string{parent}) {
			t.Fatalf("%s: the parents are %q, want %s", membership, got, parent)
		}
		made, err := plan.Confine(42)
		must(t, err)
		for file, want := range map[string]string{"memory.max": "1073741824", "pids.max": "99", "cgroup.procs": "42"} {
			if got, _ := os.ReadFile(filepath.Join(made[0], file)); string(got) != want {
				t.Errorf("%s holds %q, want %q", file, got, want)
			}
		}
	}
	for _, membership := range []string{"0::/app.slice/term.scope", ""} {
		_, err := newPlan(limitsOf(protocol.Sandbox{CPUs: 1}), membership, mounts)
		if err == nil || !strings.Contains(err.Error(), "--cpus") {
			t.Errorf("%q: got %v, want a refusal of --cpus", membership, err)
		}
	}
}

// A script stands in for systemd here; scripts/vm-check has the real one.
func TestAScopeCountsOnlyWithTheLimitsThatWereAskedFor(t *testing.T) {
	top := t.TempDir()
	must(t, os.WriteFile(top+"/busctl", []byte(`#!/bin/sh
cd "${0%/*}"; unit=$8; mkdir -p 42 app.slice/$unit
while shift && [ $# -gt 2 ]; do [ "$1" != MemoryMax ] || echo $3 >app.slice/$unit/memory.max; done
echo 0::/app.slice/$unit >42/cgroup
`), 0o755))
	t.Setenv("PATH", top+":"+os.Getenv("PATH"))
	s := &scope{limits: limitsOf(protocol.Sandbox{Memory: 1 << 30}), procs: top, cgroups: top}
	if made, err := s.Confine(42); err != nil || sys.ReadSetting(made[0]+"/memory.max") != "1073741824" {
		t.Errorf("got %q, %v", made, err)
	}
	s.limits = limitsOf(protocol.Sandbox{Memory: 1 << 30, CPUs: 1})
	if _, err := s.Confine(42); err == nil || !strings.Contains(err.Error(), "--cpus cannot be enforced") {
		t.Errorf("got %v, want a refusal of --cpus", err)
	}
}

func TestALimitThatAnEngineDroppedIsFoundOut(t *testing.T) {
	limits := limitsOf(protocol.Sandbox{Memory: 1 << 30, CPUs: 0.5})
	for _, c := range []struct {
		files   map[string]string
		refused string
	}{
		{map[string]string{"memory.max": "1073741824\n", "cpu.max": "50000 100000\n"}, ""},
		{map[string]string{"memory.max": "max\n", "cpu.max": "50000 100000\n"}, "--memory"},
		{map[string]string{"memory.max": "1073741824\n", "cpu.max": "max 100000\n"}, "--cpus"},
		{map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712\n"}, "--memory"},
		{map[string]string{
			"memory/memory.limit_in_bytes": "1073741824\n", "cpu/cpu.cfs_period_us": "100000\n", "cpu/cpu.cfs_quota_us": "-1\n",
		}, "--cpus"},
		{nil, "--memory"},
	} {
		root := t.TempDir()
		testbed.Write(t, root, c.files)
		err := confirm(limits, root, "the engine")
		if (err == nil) != (c.refused == "") || err != nil && !strings.Contains(err.Error(), c.refused) {
			t.Errorf("%q: got %v, want a refusal of %q", c.files, err, c.refused)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
