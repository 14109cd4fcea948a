//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const (
	// guestID is the user and group that root's commands see themselves as. It
	// is small because archive formats choke on large ids.
	guestID = 1000

	// spareID lies above the ranges that useradd, subuid and systemd hand out.
	spareID = 0x7000fe77

	// spareShortID serves in containers that map only 16 bits. It lies between
	// systemd's dynamic users and nobody.
	spareShortID = 65531
)

// Identity returns who must own a sandbox's workspace and home on the node's
// disk, and how that owner appears inside, which is never as uid 0. For root
// the host owner is an id that no account uses; for others it is themselves.
func Identity() (host, inside Owner) {
	id := currentIdentity()
	return id.Host, id.Inside
}

type identity struct {
	Host, Inside Owner

	// Switch is set if init starts as root and must become Host.
	Switch bool

	uids, gids []syscall.SysProcIDMap
}

var currentIdentity = sync.OnceValue(func() identity {
	me := Owner{os.Geteuid(), os.Getegid()}
	if me.UID != 0 {
		return soleIdentity(me, me)
	}
	guest := Owner{guestID, guestID}
	uids, gids := readIDRanges("/proc/self/uid_map"), readIDRanges("/proc/self/gid_map")
	host := Owner{uids.spare(), gids.spare()}
	if host.UID == 0 || host.GID == 0 {
		return soleIdentity(me, guest)
	}
	return identity{Host: host, Inside: guest, Switch: true, uids: uids.swap(guestID, host.UID), gids: gids.swap(guestID, host.GID)}
})

// soleIdentity maps one user and group, as anyone may.
func soleIdentity(host, inside Owner) identity {
	return identity{
		Host: host, Inside: inside,
		uids: []syscall.SysProcIDMap{{ContainerID: inside.UID, HostID: host.UID, Size: 1}},
		gids: []syscall.SysProcIDMap{{ContainerID: inside.GID, HostID: host.GID, Size: 1}},
	}
}

// isMachineRoot tells the machine's root from an ordinary user who is uid 0
// of a user namespace: only the former owns the kernel's files.
func (id identity) isMachineRoot() bool {
	var kernelFile syscall.Stat_t
	return id.Host.UID == 0 && (syscall.Stat("/proc/version", &kernelFile) != nil || kernelFile.Uid == 0)
}

// idRanges are the ids that exist in this process's user namespace.
type idRanges []idRange

type idRange struct{ first, count int }

func readIDRanges(path string) idRanges {
	text, _ := os.ReadFile(path) // without it there are no user namespaces, as Start will report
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
	for _, id := range []int{spareID, spareShortID} {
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
