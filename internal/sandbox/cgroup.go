//go:build linux

package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "ferry-"
	oomEventsV1  = "memory.oom_control"
	oomEventsV2  = "memory.events"
)

// A limit is what one controller is to enforce, in either version of cgroups.
type limit struct {
	flag, controller string
	v1, v2           []setting
	// systemd has the properties of a scope: each a name, a D-Bus type and a value.
	systemd []string
}

// A setting is written to a cgroup's file. Those for swap exist only where it is counted.
type setting struct {
	file, value string
	forSwap     bool
}

func limitsOf(spec protocol.Sandbox) (limits []limit) {
	if bytes := strconv.FormatInt(spec.Memory, 10); spec.Memory > 0 {
		limits = append(limits, limit{"--memory", "memory",
			[]setting{{"memory.limit_in_bytes", bytes, false}, {"memory.memsw.limit_in_bytes", bytes, true}, {"memory.swappiness", "0", true}},
			[]setting{{"memory.max", bytes, false}, {"memory.swap.max", "0", true}},
			[]string{"MemoryMax t " + bytes, "MemorySwapMax t 0"}})
	}
	if quota, period := strconv.Itoa(spec.CPUQuota()), strconv.Itoa(protocol.CPUPeriod); spec.CPUs > 0 {
		limits = append(limits, limit{"--cpus", "cpu",
			[]setting{{"cpu.cfs_period_us", period, false}, {"cpu.cfs_quota_us", quota, false}},
			[]setting{{"cpu.max", quota + " " + period, false}},
			[]string{fmt.Sprint("CPUQuotaPerSecUSec t ", spec.CPUQuota()*(1e6/protocol.CPUPeriod))}})
	}
	if most := []setting{{"pids.max", strconv.Itoa(spec.Pids), false}}; spec.Pids > 0 {
		limits = append(limits, limit{"--pids", "pids", most, most, []string{"TasksMax t " + most[0].value}})
	}
	return limits
}

// confirmLimits checks a cgroup, at root, that maker was to give limits.
func confirmLimits(limits []limit, root, maker string) error {
	for _, l := range limits {
		dir, settings := root, l.v2
		if v1 := filepath.Join(root, l.controller); isFolder(v1) {
			dir, settings = v1, l.v1
		}
		for _, s := range settings {
			// No limit reads as a word, or as a number that is negative or huge.
			var wanted, found uint64
			_, _ = fmt.Sscan(s.value, &wanted)
			if _, err := fmt.Sscan(readSetting(filepath.Join(dir, s.file)), &found); !s.forSwap && (err != nil || found > wanted) {
				return fmt.Errorf("%s cannot be enforced: %s has not set %s", l.flag, maker, s.file)
			}
		}
	}
	return nil
}

// A confiner puts pid, which must have no child yet, in new cgroups. It returns
// those that it made, even if it fails.
type confiner interface {
	confine(pid int) (cgroups, error)
}

// cgroupPlan has, by the cgroup in which a new one is to be made, its settings.
type cgroupPlan map[string][]setting

// findCgroups refuses a limit that this user cannot have enforced.
func findCgroups(spec protocol.Sandbox) (confiner, error) {
	limits := limitsOf(spec)
	if len(limits) == 0 {
		return cgroupPlan{}, nil
	}
	if scope := findScope(limits); scope != nil {
		return scope, nil
	}
	return planCgroups(limits, readSetting("/proc/self/cgroup"), readMounts())
}

// planCgroups goes by membership, the text of /proc/self/cgroup.
func planCgroups(limits []limit, membership string, mounts []mounted) (cgroupPlan, error) {
	refuse := func(l limit) error {
		return fault.New(fault.Uncontained, "%s cannot be enforced: this user may not make a cgroup with the %s controller", l.flag, l.controller).
			WithHint("use --image with an engine that can; or, with systemd, give this user a bus: install dbus-user-session, and log in again")
	}
	plan := cgroupPlan{}
	var unified []limit
	for _, l := range limits {
		if own, _ := ownCgroup(l.controller, membership, mounts); own == "" {
			unified = append(unified, l)
		} else if mayMakeCgroupIn(own) {
			plan[own] = append(plan[own], l.v1...)
		} else {
			return nil, refuse(l)
		}
	}
	// In version 2 a cgroup with processes in it cannot hand controllers down, so
	// the new one goes beside this process's, unless that is the root.
	parent, top := ownCgroup("", membership, mounts)
	if parent != top {
		parent = filepath.Dir(parent)
	}
	for _, l := range unified {
		offered := strings.Fields(readSetting(filepath.Join(parent, "cgroup.subtree_control")))
		if parent == "" || !slices.Contains(offered, l.controller) || !mayMakeCgroupIn(parent) {
			return nil, refuse(l)
		}
		plan[parent] = append(plan[parent], l.v2...)
	}
	return plan, nil
}

func mayMakeCgroupIn(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
}

// ownCgroup returns this process's folder in the version 1 hierarchy of a
// controller, or for "" in the version 2 one, and where that is mounted.
func ownCgroup(controller, membership string, mounts []mounted) (dir, top string) {
	for line := range strings.SplitSeq(membership, "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 || !slices.Contains(strings.Split(fields[1], ","), controller) {
			continue
		}
		for _, m := range mounts {
			fits := m.fsType == "cgroup2" && controller == "" || m.fsType == "cgroup" && slices.Contains(m.options, controller)
			if fits && within(fields[2], m.root) {
				return filepath.Join(m.point, strings.TrimPrefix(fields[2], m.root)), m.point
			}
		}
	}
	return "", ""
}

// cgroups are the folders that confine one sandbox.
type cgroups []string

func newCgroupName() string { return cgroupPrefix + strings.ToLower(rand.Text()[:12]) }

func (plan cgroupPlan) confine(pid int) (made cgroups, err error) {
	for parent, settings := range plan {
		sweepCgroups(parent)
		dir := filepath.Join(parent, newCgroupName())
		if err := os.Mkdir(dir, 0o755); err != nil {
			return made, err
		}
		made = append(made, dir)
		for _, s := range append(slices.Clone(settings), setting{file: "cgroup.procs", value: strconv.Itoa(pid)}) {
			if path := filepath.Join(dir, s.file); !s.forSwap || state.Exists(path) {
				if err := os.WriteFile(path, []byte(s.value), 0o644); err != nil {
					return made, fmt.Errorf("setting its limits: %w", err)
				}
			}
		}
	}
	return made, nil
}

// sweepCgroups removes those that a killed supervisor left. The kernel keeps any that is in use.
func sweepCgroups(parent string) {
	for _, name := range state.Names(parent) {
		dir := filepath.Join(parent, name)
		if info, err := os.Stat(dir); err == nil && strings.HasPrefix(name, cgroupPrefix) && time.Since(info.ModTime()) > time.Minute {
			_ = unix.Rmdir(dir)
		}
	}
}

// oomEvents opens the file that counts kills for memory, or returns nil.
func (c cgroups) oomEvents() *os.File {
	for _, dir := range c {
		for _, name := range []string{oomEventsV2, oomEventsV1} {
			if file, err := os.Open(filepath.Join(dir, name)); err == nil {
				return file
			}
		}
	}
	return nil
}

// remove is for cgroups whose processes have ended, which the kernel may take a moment to see.
func (c cgroups) remove() {
	for _, dir := range c {
		if strings.HasSuffix(dir, scopeSuffix) {
			continue // systemd must see it empty, or its unit stays
		}
		for try := 0; errors.Is(unix.Rmdir(dir), unix.EBUSY) && try < 100; try++ {
			time.Sleep(time.Millisecond)
		}
	}
}
