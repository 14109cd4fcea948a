//go:build linux

package cgroup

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
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

const (
	mountPoint  = "/sys/fs/cgroup"
	namePrefix  = "ferry-"
	oomEventsV1 = "memory.oom_control"
	oomEventsV2 = "memory.events"
)

// A limit is what one controller is to enforce, in either version of cgroups.
type limit struct {
	flag, controller string
	v1, v2           []setting
	// systemd has the properties of a scope: each a name, a D-Bus type and a value.
	systemd []string
}

// A setting is a value to write to a cgroup's file. The files for swap exist only where the kernel counts swap.
type setting struct {
	file, value string
	forSwap     bool
}

func limitsOf(spec protocol.Sandbox) (limits []limit) {
	if spec.Memory > 0 {
		bytes := strconv.FormatInt(spec.Memory, 10)
		limits = append(limits, limit{
			flag: "--memory", controller: "memory",
			v1: []setting{
				{file: "memory.limit_in_bytes", value: bytes},
				{file: "memory.memsw.limit_in_bytes", value: bytes, forSwap: true},
				{file: "memory.swappiness", value: "0", forSwap: true},
			},
			v2:      []setting{{file: "memory.max", value: bytes}, {file: "memory.swap.max", value: "0", forSwap: true}},
			systemd: []string{"MemoryMax t " + bytes, "MemorySwapMax t 0"},
		})
	}
	if spec.CPUs > 0 {
		quota := strconv.Itoa(spec.CPUQuota())
		period := strconv.Itoa(protocol.CPUPeriod)
		limits = append(limits, limit{
			flag: "--cpus", controller: "cpu",
			v1:      []setting{{file: "cpu.cfs_period_us", value: period}, {file: "cpu.cfs_quota_us", value: quota}},
			v2:      []setting{{file: "cpu.max", value: quota + " " + period}},
			systemd: []string{fmt.Sprint("CPUQuotaPerSecUSec t ", spec.CPUQuota()*(1e6/protocol.CPUPeriod))},
		})
	}
	if spec.Pids > 0 {
		most := strconv.Itoa(spec.Pids)
		settings := []setting{{file: "pids.max", value: most}}
		limits = append(limits, limit{
			flag: "--pids", controller: "pids", v1: settings, v2: settings, systemd: []string{"TasksMax t " + most},
		})
	}
	return limits
}

// ConfirmOwn checks that a container engine has set spec's limits on the cgroup of this process.
func ConfirmOwn(spec protocol.Sandbox) error {
	return confirm(limitsOf(spec), mountPoint, "the engine")
}

// OpenOwnOOMEvents opens the file that counts the kills for memory in this process's container.
func OpenOwnOOMEvents() (fd int, err error) {
	for _, path := range []string{mountPoint + "/" + oomEventsV2, mountPoint + "/memory/" + oomEventsV1} {
		if fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			return fd, nil
		}
	}
	return 0, errors.New("the container has no memory cgroup, so --memory cannot be enforced")
}

// confirm checks that the cgroup at root has the limits. madeBy names whoever was asked to set them.
func confirm(limits []limit, root, madeBy string) error {
	for _, l := range limits {
		dir := root
		settings := l.v2
		if v1 := filepath.Join(root, l.controller); paths.IsFolder(v1) {
			dir = v1
			settings = l.v1
		}
		for _, s := range settings {
			// Where there is no limit, the file holds a word, or a number that is negative or huge.
			var wanted, found uint64
			_, _ = fmt.Sscan(s.value, &wanted)
			_, err := fmt.Sscan(sys.ReadSetting(filepath.Join(dir, s.file)), &found)
			if !s.forSwap && (err != nil || found > wanted) {
				return fmt.Errorf("%s cannot be enforced: %s has not set %s", l.flag, madeBy, s.file)
			}
		}
	}
	return nil
}

// A Confiner puts pid, which must have no child yet, in new cgroups. It returns
// those that it made, even if it fails.
type Confiner interface {
	Confine(pid int) (Groups, error)
}

// A plan is the Confiner that makes cgroups itself. It maps each parent cgroup to the settings of the new one in it.
type plan map[string][]setting

// Find returns the Confiner for spec's limits. It refuses a limit that this user cannot have enforced.
func Find(spec protocol.Sandbox) (Confiner, error) {
	limits := limitsOf(spec)
	if len(limits) == 0 {
		return NoLimits(), nil
	}
	if scope := findScope(limits); scope != nil {
		return scope, nil
	}
	return newPlan(limits, sys.ReadSetting("/proc/self/cgroup"), sys.ReadMounts())
}

// NoLimits returns a Confiner that does nothing.
func NoLimits() Confiner { return plan{} }

// newPlan finds where this user may make cgroups. membership is the text of /proc/self/cgroup.
func newPlan(limits []limit, membership string, mounts []sys.MountInfo) (plan, error) {
	refuse := func(l limit) error {
		return fault.New(fault.Uncontained, "%s cannot be enforced: this user may not make a cgroup with the %s controller",
			l.flag, l.controller).
			WithHint("use --image with an engine that can; or, with systemd, give this user a bus: " +
				"install dbus-user-session, and log in again")
	}
	parents := plan{}
	var unified []limit
	for _, l := range limits {
		if own, _ := ownCgroup(l.controller, membership, mounts); own == "" {
			unified = append(unified, l)
		} else if mayMakeCgroupIn(own) {
			parents[own] = append(parents[own], l.v1...)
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
		offered := strings.Fields(sys.ReadSetting(filepath.Join(parent, "cgroup.subtree_control")))
		if parent == "" || !slices.Contains(offered, l.controller) || !mayMakeCgroupIn(parent) {
			return nil, refuse(l)
		}
		parents[parent] = append(parents[parent], l.v2...)
	}
	return parents, nil
}

func mayMakeCgroupIn(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
}

// ownCgroup returns this process's folder in the version 1 hierarchy of a controller, and where that hierarchy is
// mounted. For the controller "" it answers for version 2.
func ownCgroup(controller, membership string, mounts []sys.MountInfo) (dir, top string) {
	for line := range strings.SplitSeq(membership, "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 || !slices.Contains(strings.Split(fields[1], ","), controller) {
			continue
		}
		for _, m := range mounts {
			fits := m.FSType == "cgroup2" && controller == "" || m.FSType == "cgroup" && slices.Contains(m.Options, controller)
			if fits && paths.Holds(m.Root, fields[2]) {
				return filepath.Join(m.Point, strings.TrimPrefix(fields[2], m.Root)), m.Point
			}
		}
	}
	return "", ""
}

// Groups are the folders of the cgroups that confine one sandbox.
type Groups []string

func newName() string { return namePrefix + strings.ToLower(rand.Text()[:12]) }

func (p plan) Confine(pid int) (made Groups, err error) {
	for parent, settings := range p {
		removeLeftovers(parent)
		dir := filepath.Join(parent, newName())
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

// removeLeftovers removes the cgroups that a killed supervisor left in parent. The kernel keeps any that is in use.
func removeLeftovers(parent string) {
	for _, name := range state.Names(parent) {
		dir := filepath.Join(parent, name)
		if info, err := os.Stat(dir); err == nil && strings.HasPrefix(name, namePrefix) && time.Since(info.ModTime()) > time.Minute {
			_ = unix.Rmdir(dir)
		}
	}
}

// OpenOOMEvents opens the file that counts kills for memory, or returns nil.
func (c Groups) OpenOOMEvents() *os.File {
	for _, dir := range c {
		for _, name := range []string{oomEventsV2, oomEventsV1} {
			if file, err := os.Open(filepath.Join(dir, name)); err == nil {
				return file
			}
		}
	}
	return nil
}

// Remove removes cgroups whose processes have ended. It tries for a moment, since the kernel may be late to see that.
func (c Groups) Remove() {
	for _, dir := range c {
		if strings.HasSuffix(dir, scopeSuffix) {
			continue // systemd must see it empty, or its unit stays
		}
		for try := 0; errors.Is(unix.Rmdir(dir), unix.EBUSY) && try < 100; try++ {
			time.Sleep(time.Millisecond)
		}
	}
}
