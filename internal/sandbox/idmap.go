//go:build linux

package sandbox

import (
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
)

// mapOwners is for root, whose commands run as a user that owns nothing. It
// makes mounts in which a folder's owner and that user trade places, which only
// root outside the sandbox can.
func (plan *blueprint) mapOwners() error {
	if !plan.Identity.Switch {
		return nil
	}
	spaces := swaps{host: plan.Identity.Host, open: map[Owner]int{}}
	defer spaces.close()
	for i := range plan.Mounts {
		m := &plan.Mounts[i]
		if m.Kind != folderOf && m.Kind != overlay && !m.mapped {
			continue
		}
		tree, err := spaces.mount(*m)
		if m.Sent = tree >= 0; m.Sent {
			plan.trees = append(plan.trees, tree)
		}
		switch {
		case err != nil && m.Writable:
			return fault.New(fault.Uncontained, "cannot make %q writable for the command, which never runs as root: its file system has no idmapped mounts (%w)", m.Source, err).
				WithHint("run ferry as an ordinary user who owns it, or send it with --source")
		case err != nil && m.Kind != overlay:
			plan.notices = append(plan.notices, fmt.Sprintf("in %s the command reads only what everyone may: its file system has no idmapped mounts", m.Source))
		}
	}
	return nil
}

// swaps has a user namespace for each owner, in which that is the host owner.
type swaps struct {
	host Owner
	open map[Owner]int
}

func (s swaps) close() {
	for _, fd := range s.open {
		closeFDs(fd)
	}
}

// mount returns -1 where a plain mount will do, or must.
func (s swaps) mount(m mount) (int, error) {
	tree, err := m.clone()
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	err = unix.Fstat(tree, &stat)
	owner := Owner{int(stat.Uid), int(stat.Gid)}
	if err == nil && owner != s.host && (!m.mapped || stat.Mode&0o004 == 0) {
		var space int
		if space, err = s.namespace(owner); err == nil {
			err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(space)})
		}
		if err == nil {
			return tree, nil
		}
	}
	closeFDs(tree)
	return -1, err
}

func (s swaps) namespace(owner Owner) (int, error) {
	if fd, ok := s.open[owner]; ok {
		return fd, nil
	}
	// Only a process can make one. This one would refuse to be init, and has it until it is reaped.
	pid, err := syscall.ForkExec("/proc/self/exe", []string{InitName}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: readIDRanges("/proc/self/uid_map").swap(owner.UID, s.host.UID),
		GidMappings: readIDRanges("/proc/self/gid_map").swap(owner.GID, s.host.GID),
	}})
	if err != nil {
		return 0, err
	}
	_ = unix.Kill(pid, unix.SIGKILL)
	fd, err := unix.Open(fmt.Sprintf("/proc/%d/ns/user", pid), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); err != unix.EINTR {
			break
		}
	}
	if err == nil {
		s.open[owner] = fd
	}
	return fd, err
}

// forbidSetID keeps this thread and all that it starts from making a set-user-id
// or set-group-id file. In a writable idmapped mount that file would be the
// folder's owner's, who may be root, for anyone on the node to run.
func forbidSetID() error {
	const amd64Open, amd64Creat, amd64Chmod, amd64Mknod = 2, 85, 90, 133
	modeAt := map[uint32]uint32{unix.SYS_FCHMOD: 1, unix.SYS_FCHMODAT: 2, unix.SYS_FCHMODAT2: 2, unix.SYS_MKNODAT: 2}
	flagsAt := map[uint32]uint32{unix.SYS_OPENAT: 2}
	if runtime.GOARCH == "amd64" {
		modeAt[amd64Creat], modeAt[amd64Chmod], modeAt[amd64Mknod], flagsAt[amd64Open] = 1, 1, 1, 1
	}
	allow := verdict(unix.SECCOMP_RET_ALLOW)
	checkMode := func(argument uint32) bpf {
		return slices.Concat(load(firstArgOffset+8*argument), ifAnyBit(unix.S_ISUID|unix.S_ISGID, verdict(unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))), allow)
	}
	// The mode of openat2 lies in memory. The main filter ends calls of other architectures.
	filter := slices.Concat(load(numberOffset), ifOneOf([]uint32{unix.SYS_OPENAT2}, verdict(unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS))))
	for call, argument := range modeAt {
		filter = append(filter, ifOneOf([]uint32{call}, checkMode(argument))...)
	}
	for call, argument := range flagsAt {
		creating := ifAnyBit(unix.O_CREAT|unix.O_TMPFILE&^unix.O_DIRECTORY, checkMode(argument+1))
		filter = append(filter, ifOneOf([]uint32{call}, slices.Concat(load(firstArgOffset+8*argument), creating, allow))...)
	}
	filter = append(filter, allow...)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
