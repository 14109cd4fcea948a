//go:build linux

package pid1

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/docker"
	"github.com/ferry/ferry/internal/sandbox/subid"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// startKeeper starts the keeper of the sandbox's own engine, and returns its process id. The file tree must be complete.
// This thread moves to the keeper's network, so that the command and the engine have one loopback.
func startKeeper(plan control.MountPlan) (pid int, err error) {
	if err := unix.CloseRange(control.InitFD+1, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return 0, err
	}
	if err := mountCgroups(); err != nil {
		return 0, fmt.Errorf("mounting %s: %w", docker.CgroupDir, err)
	}
	// BuildKit cannot remount a layer that has these flags locked. They stay if the node's own mount has them.
	_ = unix.MountSetattr(unix.AT_FDCWD, docker.StoreDir, 0, &unix.MountAttr{Attr_clr: sys.PlainAttrs})
	// The kernel mounts a container's /proc only where there is one with nothing covered.
	hasKeys := unix.Unmount("/proc/keys", 0) == nil
	if err := installEngineFilter(); err != nil {
		return 0, fmt.Errorf("installing the seccomp filter: %w", err)
	}
	if pid, err = forkKeeper(plan); err != nil {
		return 0, err
	}
	for _, enginesOwn := range []string{docker.CgroupDir, docker.StoreDir} {
		if err := unix.Unmount(enginesOwn, unix.MNT_DETACH); err != nil {
			return 0, fmt.Errorf("unmounting %s: %w", enginesOwn, err)
		}
	}
	if hasKeys {
		if err := unix.Mount(os.DevNull, "/proc/keys", "", unix.MS_BIND, ""); err != nil {
			return 0, fmt.Errorf("covering /proc/keys: %w", err)
		}
	}
	network, err := unix.Open(procDir(pid)+"/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("opening its network: %w", err)
	}
	defer sys.CloseFDs(network)
	return pid, unix.Setns(network, unix.CLONE_NEWNET)
}

// mountCgroups shows the sandbox's own cgroup, read-only. runc needs none, but starts only where one is mounted.
func mountCgroups() error {
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return err
	}
	tree, err := freshTree("cgroup2", sys.ReadOnlyAttrs|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return err
	}
	defer sys.CloseFDs(tree)
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, docker.CgroupDir, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	// Where ferry runs in a cgroup that has others below it, those are the node's affair.
	entries, err := os.ReadDir(docker.CgroupDir)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = unix.Mount(control.Marker, docker.CgroupDir+"/"+entry.Name(), "tmpfs", unix.MS_RDONLY, "") // it may have gone since
		}
	}
	return err
}

// installEngineFilter allows what containers are made of. Commands get the usual filter on top of it.
func installEngineFilter() error {
	return installRules(filterRules{
		spared: mountCalls,
		// runc goes on without a keyring only if the kernel seems to have none.
		absent: keyringCalls,
		// With a cgroup namespace of its own, root could mount the sandbox's cgroup anew, and write to it.
		forbiddenSpaces: unix.CLONE_NEWCGROUP,
		families:        append(slices.Clone(socketFamilies), unix.AF_PACKET),
	})
}

// forkKeeper starts the keeper as root of a new user namespace, in which the subordinate ids count from 1.
func forkKeeper(plan control.MountPlan) (pid int, err error) {
	socket, err := listenAt(docker.Socket)
	if err != nil {
		return 0, fmt.Errorf("listening at %s: %w", docker.Socket, err)
	}
	defer sys.CloseFDs(socket)
	user := plan.Identity.Inside
	if plan.Identity.Switch {
		// The namespace belongs to whoever makes it. Init must be that user later, to stop and to kill what runs in it.
		if err := actAs(user.UID); err != nil {
			return 0, err
		}
		defer func() { _ = actAs(0) }() // if that fails, so does the next step that needs root
	}
	idMap := func(root, first int) []syscall.SysProcIDMap {
		return []syscall.SysProcIDMap{{ContainerID: 0, HostID: root, Size: 1}, {ContainerID: 1, HostID: first, Size: subid.Count}}
	}
	return syscall.ForkExec(protocol.Program, []string{control.InitName, control.DockerRole, docker.KeepStep}, &syscall.ProcAttr{
		Env:   control.InitEnv(),
		Files: []uintptr{0, 1, 2, docker.ListenerFD: uintptr(socket)},
		Sys: &syscall.SysProcAttr{
			Setsid: true, Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET,
			UidMappings: idMap(user.UID, plan.Subordinate.UID), GidMappings: idMap(user.GID, plan.Subordinate.GID),
			GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{},
		},
	})
}

// actAs changes the effective user of this thread, which is root's, and keeps its capabilities.
func actAs(uid int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(uid), unchanged); errno != 0 {
		return errno
	}
	return changeCapabilities(func(sets *unix.CapUserData) { sets.Effective = sets.Permitted })
}

func listenAt(path string) (int, error) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if err = unix.Bind(socket, &unix.SockaddrUnix{Name: path}); err == nil {
		err = unix.Listen(socket, unix.SOMAXCONN)
	}
	if err != nil {
		sys.CloseFDs(socket)
	}
	return socket, err
}
