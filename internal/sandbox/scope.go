//go:build linux

package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

const scopeSuffix = ".scope"

// A scope is a cgroup that systemd makes. Where it runs there is no other good
// way: a login over SSH may write to no cgroup, and systemd turns off the
// controllers that none of its own units uses.
type scope struct {
	limits []limit
	// bus is the socket of the system's manager for root, and of their own for a user.
	bus string
	// procs and cgroups are where those file systems lie.
	procs, cgroups string
}

// findScope returns nil unless systemd has cgroup v2 and can be asked. It must be
// process 1, or it would take a process id of ferry's for another's.
func findScope(limits []limit) *scope {
	s := &scope{limits: limits, bus: "/run/dbus/system_bus_socket", procs: "/proc", cgroups: cgroupRoot}
	if uid := os.Geteuid(); uid != 0 {
		s.bus = fmt.Sprintf("/run/user/%d/bus", uid)
	}
	if _, err := exec.LookPath("busctl"); err != nil || readSetting("/proc/1/comm") != "systemd" ||
		!state.Exists(cgroupRoot+"/cgroup.controllers") || !state.Exists(s.bus) {
		return nil
	}
	return s
}

func (s *scope) confine(pid int) (cgroups, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	unit := newCgroupName() + scopeSuffix
	if said, err := exec.CommandContext(ctx, "busctl", s.request(unit, pid)...).CombinedOutput(); err != nil {
		return nil, s.refusal(fmt.Errorf("%s cannot be enforced: systemd made no scope (%w): %s", s.limits[0].flag, err, strings.TrimSpace(string(said))))
	}
	// The answer comes before the move, and the limits are set before that.
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		_, path, _ := strings.Cut("\n"+readSetting(filepath.Join(s.procs, strconv.Itoa(pid), "cgroup")), "\n0::")
		if dir := filepath.Join(s.cgroups, path); filepath.Base(dir) == unit {
			if err := confirmLimits(s.limits, dir, "systemd"); err != nil {
				return nil, s.refusal(err)
			}
			return cgroups{dir}, nil
		}
	}
	return nil, s.refusal(fmt.Errorf("%s cannot be enforced: systemd has not started %s", s.limits[0].flag, unit))
}

func (s *scope) refusal(err error) error {
	return fault.New(fault.Uncontained, "%w", err).
		WithHint("leave out that flag, or use --image; a user needs `Delegate=cpu memory pids` under [Service] in `sudo systemctl edit user@.service`")
}

// request is busctl's arguments. Without Delegate, a kill for memory would end the whole scope.
func (s *scope) request(unit string, pid int) []string {
	properties := []string{"PIDs au 1 " + strconv.Itoa(pid), "Delegate b true", "CollectMode s inactive-or-failed"}
	for _, l := range s.limits {
		properties = append(properties, l.systemd...)
	}
	return slices.Concat([]string{
		"--address=unix:path=" + s.bus, "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", strconv.Itoa(len(properties)),
	}, strings.Fields(strings.Join(properties, " ")), []string{"0"})
}
