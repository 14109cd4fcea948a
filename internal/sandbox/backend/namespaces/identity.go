//go:build linux

package namespaces

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
)

const (
	// guestID is the user and group that root's commands see themselves as. It
	// is small because archive formats choke on large ids.
	guestID = 1000

	// spareID lies above the ranges that useradd, subuid and systemd hand out.
	spareID = 0x7000fe77
)

// Identity returns who must own a sandbox's workspace and home on the node's
// disk, and how that owner appears inside, which is never as uid 0. For root
// the host owner is an id that no account uses; for others it is themselves.
func Identity() (host, inside sandbox.Owner) {
	id := currentIdentity()
	return id.Host, id.Inside
}

// identity adds the id maps of the sandbox's user namespace to what init is told.
type identity struct {
	control.Identity
	uids, gids []syscall.SysProcIDMap
	// subordinate is as in control.MountPlan.
	subordinate control.Owner
}

var currentIdentity = sync.OnceValue(func() identity {
	me := sandbox.Self()
	if me.UID != 0 {
		return soleIdentity(me, me)
	}
	guest := sandbox.Owner{UID: guestID, GID: guestID}
	uids := readIDRanges("/proc/self/uid_map")
	gids := readIDRanges("/proc/self/gid_map")
	host := sandbox.Owner{UID: uids.spare(), GID: gids.spare()}
	if host.UID == 0 || host.GID == 0 {
		return soleIdentity(me, guest)
	}
	return identity{
		Identity: control.Identity{Host: host, Inside: guest, Switch: true},
		uids:     uids.swap(guestID, host.UID),
		gids:     gids.swap(guestID, host.GID),
	}
})

// soleIdentity maps only one user and one group, which needs no privilege.
func soleIdentity(host, inside sandbox.Owner) identity {
	return identity{
		Identity: control.Identity{Host: host, Inside: inside},
		uids:     []syscall.SysProcIDMap{{ContainerID: inside.UID, HostID: host.UID, Size: 1}},
		gids:     []syscall.SysProcIDMap{{ContainerID: inside.GID, HostID: host.GID, Size: 1}},
	}
}

// isMachineRoot reports whether commands would run as the machine's real root. An ordinary user may be uid 0 of a user
// namespace too, but only the real root owns the kernel's files.
func (id identity) isMachineRoot() bool {
	var kernelFile syscall.Stat_t
	return id.Host.UID == 0 && (syscall.Stat("/proc/version", &kernelFile) != nil || kernelFile.Uid == 0)
}

// idRanges are the ids that exist in this process's user namespace.
type idRanges []idRange

type idRange struct{ first, count int }

func readIDRanges(path string) idRanges {
	text, _ := os.ReadFile(path) // without it there are no user namespaces, as boot will report
	var ranges idRanges
	for line := range strings.Lines(string(text)) {
		var first, outer, count int
		if _, err := fmt.Sscan(line, &first, &outer, &count); err == nil {
			ranges = append(ranges, idRange{first, count})
		}
	}
	return ranges
}

func (r idRange) has(id int) bool { return r.first <= id && id < r.first+r.count }

func (rs idRanges) has(id int) bool {
	return slices.ContainsFunc(rs, func(r idRange) bool { return r.has(id) })
}

// spare returns the id least likely to be in use, or 0 if there is no other.
func (rs idRanges) spare() int {
	for _, id := range []int{spareID, sandbox.SpareShortID} {
		if rs.has(id) {
			return id
		}
	}
	highest := 0
	for _, r := range rs {
		highest = max(highest, r.first+r.count-1)
	}
	return highest
}

// swap maps every id to itself, but for inside and host, which trade places.
// Mapping them all lets init reach whatever root can while it builds the mounts.
func (rs idRanges) swap(inside, host int) []syscall.SysProcIDMap {
	maps := []syscall.SysProcIDMap{{ContainerID: inside, HostID: host, Size: 1}}
	if inside != host && rs.has(inside) {
		maps = append(maps, syscall.SysProcIDMap{ContainerID: host, HostID: inside, Size: 1})
	}
	keep := func(first, end int) {
		if first < end {
			maps = append(maps, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: end - first})
		}
	}
	for _, r := range rs {
		next := r.first
		for _, gap := range []int{min(inside, host), max(inside, host)} {
			if r.has(gap) {
				keep(next, gap)
				next = gap + 1
			}
		}
		keep(next, r.first+r.count)
	}
	return maps
}
