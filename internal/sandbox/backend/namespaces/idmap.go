//go:build linux

package namespaces

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// mapOwners is for a node that runs as root, whose commands run as a user that owns nothing. It makes idmapped mounts,
// in which a folder's owner and that user trade places. Only root outside the sandbox can make them, so they are sent
// to init.
func (plan *mountPlan) mapOwners() error {
	if !plan.Identity.Switch {
		return nil
	}
	spaces := ownerMaps{host: plan.Identity.Host, open: map[sandbox.Owner]int{}}
	defer spaces.close()
	for i := range plan.Mounts {
		m := &plan.Mounts[i]
		if m.Kind != control.UserFolder && m.Kind != control.Overlay && !m.MapIfPrivate {
			continue
		}
		tree, err := spaces.mount(*m)
		m.Sent = tree >= 0
		if m.Sent {
			plan.sent = append(plan.sent, tree)
		}
		switch {
		case err != nil && m.Writable:
			return fault.New(fault.Uncontained, "cannot make %q writable for the command, which never runs as root: "+
				"its file system has no idmapped mounts (%w)", m.Source, err).
				WithHint("run ferry as an ordinary user who owns it, or send it with --source")
		case err != nil && m.Kind != control.Overlay:
			notice := "in " + m.Source + " the command reads only what everyone may: its file system has no idmapped mounts"
			plan.notices = append(plan.notices, notice)
		}
	}
	return nil
}

// ownerMaps keeps a user namespace open for each owner of a folder. In it, that owner and host trade places.
type ownerMaps struct {
	host sandbox.Owner
	open map[sandbox.Owner]int
}

func (o ownerMaps) close() {
	for _, fd := range o.open {
		sys.CloseFDs(fd)
	}
}

// mount returns an idmapped mount of m's source. It returns -1 if a plain mount will do, and -1 with an error if no
// other can be made.
func (o ownerMaps) mount(m control.Mount) (int, error) {
	tree, err := m.Clone()
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	err = unix.Fstat(tree, &stat)
	owner := sandbox.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
	if err == nil && owner != o.host && (!m.MapIfPrivate || stat.Mode&0o004 == 0) {
		var space int
		if space, err = o.namespace(owner); err == nil {
			idmap := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(space)}
			err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, idmap)
		}
		if err == nil {
			return tree, nil
		}
	}
	sys.CloseFDs(tree)
	return -1, err
}

func (o ownerMaps) namespace(owner sandbox.Owner) (int, error) {
	if fd, ok := o.open[owner]; ok {
		return fd, nil
	}
	// Only a new process can make a user namespace. This one has nothing to do, and keeps the namespace until it is reaped.
	pid, err := syscall.ForkExec(sys.OwnProgram, []string{control.InitName}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: readIDRanges("/proc/self/uid_map").swap(owner.UID, o.host.UID),
		GidMappings: readIDRanges("/proc/self/gid_map").swap(owner.GID, o.host.GID),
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
		o.open[owner] = fd
	}
	return fd, err
}
