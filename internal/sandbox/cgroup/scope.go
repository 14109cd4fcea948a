//go:build linux

package cgroup

import (
	"bytes"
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
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

const scopeSuffix = ".scope"

// A scope is the Confiner that has systemd make the cgroup. Where systemd runs there is no other good way: a login over
// SSH may write to no cgroup, and systemd turns off the controllers that none of its own units uses.
type scope struct {
	limits []limit
	// bus is the socket of the system's manager for root, and of their own for a user.
	bus string
	// procs and cgroups are where those file systems lie.
	procs, cgroups string
}

// findScope returns nil unless systemd has cgroup v2 and can be asked. Systemd must be process 1 here, since in another
// pid namespace it would take ferry's process ids for other processes.
func findScope(limits []limit) *scope {
	s := &scope{limits: limits, bus: "/run/dbus/system_bus_socket", procs: "/proc", cgroups: mountPoint}
	if uid := os.Geteuid(); uid != 0 {
		s.bus = fmt.Sprintf("/run/user/%d/bus", uid)
	}
	if _, err := exec.LookPath("busctl"); err != nil || sys.ReadSetting("/proc/1/comm") != "systemd" ||
		!state.Exists(mountPoint+"/cgroup.controllers") || !state.Exists(s.bus) {
		return nil
	}
	return s
}

func (s *scope) Confine(pid int) (Groups, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	unit := newName() + scopeSuffix
	flag := s.limits[0].flag
	if output, err := exec.CommandContext(ctx, "busctl", s.request(unit, pid)...).CombinedOutput(); err != nil {
		return nil, scopeRefusal(fmt.Errorf("%s cannot be enforced: systemd made no scope (%w): %s", flag, err, bytes.TrimSpace(output)))
	}
	// Systemd answers before it has moved the process. By the time that it has, the limits are set.
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		_, path, _ := strings.Cut("\n"+sys.ReadSetting(filepath.Join(s.procs, strconv.Itoa(pid), "cgroup")), "\n0::")
		if dir := filepath.Join(s.cgroups, path); filepath.Base(dir) == unit {
			if err := confirm(s.limits, dir, "systemd"); err != nil {
				return nil, scopeRefusal(err)
			}
			return Groups{dir}, nil
		}
	}
	return nil, scopeRefusal(fmt.Errorf("%s cannot be enforced: systemd has not started %s", flag, unit))
}

func scopeRefusal(err error) error {
	return fault.New(fault.Uncontained, "%w", err).WithHint("leave out that flag, or use --image; " +
		"a user needs `Delegate=cpu memory pids` under [Service] in `sudo systemctl edit user@.service`")
}

// request returns busctl's arguments. It asks for Delegate, without which one kill for memory would end the whole
// scope.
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
