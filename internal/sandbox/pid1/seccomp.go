//go:build linux

package pid1

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	// mountCalls are those that an engine makes containers with.
	mountCalls = []uint32{
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_SETNS,
		unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
	}
	keyringCalls = []uint32{unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL}
)

// forbiddenCalls fail with EPERM. Most need a capability anyway; the filter
// keeps the kernel code behind them out of reach.
var forbiddenCalls = slices.Concat(mountCalls, keyringCalls, []uint32{
	unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT, unix.SYS_SYSLOG,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE,
	unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_REBOOT,
	unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
	unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME, unix.SYS_VHANGUP,
})

// absentCalls fail with ENOSYS, at which programs fall back to older calls.
// The flags of clone3 lie in memory, where a filter cannot see them.
var absentCalls = []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}

// socketFamilies are those that a network namespace confines. AF_VSOCK, for one, is not.
var socketFamilies = []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}

// These are offsets in struct seccomp_data. The filter reads only the low half of an
// argument. For the arguments that it checks, the kernel ignores the high half too.
const (
	numberOffset    = 0
	archOffset      = 4
	firstArgOffset  = 16
	secondArgOffset = 24
)

const (
	x32Bit         = 0x40000000 // in the number of a call of the x32 ABI
	amd64ModifyLDT = 154
)

// installFilter confines this thread and all that it executes or starts.
func installFilter() error { return installFilterBut() }

// installFilterBut does not forbid the spared calls.
func installFilterBut(spared ...uint32) error {
	// Every other kind of namespace needs a capability that only a user namespace could give.
	return installRules(filterRules{spared: spared, forbiddenSpaces: unix.CLONE_NEWUSER, families: socketFamilies})
}

// filterRules are what differs between the filter of commands and that of an engine.
type filterRules struct {
	// Of the forbiddenCalls, spared ones are allowed, and absent ones fail as the absentCalls do.
	spared, absent []uint32
	// forbiddenSpaces has the flags of the namespaces that may not be made.
	forbiddenSpaces uint32
	families        []uint32
}

func installRules(rules filterRules) error {
	filter, err := buildFilter(rules)
	if err != nil {
		return err
	}
	return install(filter)
}

// install adds a filter to those of this thread.
func install(filter bpf) error {
	_, err := installWith(0, filter)
	return err
}

// installWith is install with the kernel's flags. It returns the listener, if they ask for one.
func installWith(flags uintptr, filter bpf) (listener int, err error) {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

type bpf = []unix.SockFilter

func buildFilter(rules filterRules) (bpf, error) {
	var arch uint32
	forbidden := slices.DeleteFunc(slices.Clone(forbiddenCalls), func(call uint32) bool { return slices.Contains(rules.spared, call) })
	switch runtime.GOARCH {
	case "amd64":
		arch = unix.AUDIT_ARCH_X86_64
		forbidden = append(forbidden, amd64ModifyLDT)
	case "arm64":
		arch = unix.AUDIT_ARCH_AARCH64
	default:
		return nil, fmt.Errorf("there is none for %s", runtime.GOARCH)
	}
	allow := verdict(unix.SECCOMP_RET_ALLOW)
	kill := verdict(unix.SECCOMP_RET_KILL_PROCESS)

	native := slices.Concat(
		load(numberOffset),
		ifAnyBit(x32Bit, fail(unix.ENOSYS)),
		ifOneOf(slices.Concat(absentCalls, rules.absent), fail(unix.ENOSYS)),
		ifOneOf(forbidden, fail(unix.EPERM)),
		ifOneOf([]uint32{unix.SYS_CLONE, unix.SYS_UNSHARE}, slices.Concat(
			load(firstArgOffset), ifAnyBit(rules.forbiddenSpaces, fail(unix.EPERM)), allow)),
		ifOneOf([]uint32{unix.SYS_IOCTL}, slices.Concat(
			load(secondArgOffset), ifOneOf([]uint32{unix.TIOCSTI, unix.TIOCLINUX}, fail(unix.EPERM)), allow)),
		ifOneOf([]uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR}, slices.Concat(
			load(firstArgOffset), ifOneOf(rules.families, allow), fail(unix.EAFNOSUPPORT))),
		allow,
	)
	return slices.Concat(load(archOffset), ifOneOf([]uint32{arch}, native), kill), nil
}

func load(offset uint32) bpf { return bpf{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}} }

func verdict(action uint32) bpf { return bpf{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

func fail(errno unix.Errno) bpf { return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// ifOneOf runs then, which must end in a verdict, if the loaded word is one of
// values. A jump spans at most 255 instructions.
func ifOneOf(values []uint32, then bpf) bpf {
	tests := make(bpf, len(values))
	for i, value := range values {
		tests[i] = unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: uint8(len(values) - 1 - i)}
	}
	tests[len(tests)-1].Jf = uint8(len(then))
	return append(tests, then...)
}

// ifAnyBit is like ifOneOf, for a word that has one of bits set.
func ifAnyBit(bits uint32, then bpf) bpf {
	return append(bpf{{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: bits, Jf: uint8(len(then))}}, then...)
}

// forbidSetID keeps this thread and all that it starts from making a set-user-id
// or set-group-id file. In a writable idmapped mount that file would be the
// folder's owner's, who may be root, for anyone on the node to run.
func forbidSetID() error {
	const amd64Open, amd64Creat, amd64Chmod, amd64Mknod = 2, 85, 90, 133
	// These maps say, by system call, which argument is the mode, or the flags that come before a mode.
	modeAt := map[uint32]uint32{unix.SYS_FCHMOD: 1, unix.SYS_FCHMODAT: 2, unix.SYS_FCHMODAT2: 2, unix.SYS_MKNODAT: 2}
	flagsAt := map[uint32]uint32{unix.SYS_OPENAT: 2}
	if runtime.GOARCH == "amd64" {
		modeAt[amd64Creat] = 1
		modeAt[amd64Chmod] = 1
		modeAt[amd64Mknod] = 1
		flagsAt[amd64Open] = 1
	}
	allow := verdict(unix.SECCOMP_RET_ALLOW)
	checkMode := func(argument uint32) bpf {
		return slices.Concat(load(firstArgOffset+8*argument), ifAnyBit(unix.S_ISUID|unix.S_ISGID, fail(unix.EPERM)), allow)
	}
	// The mode of openat2 lies in memory, where a filter cannot see it. Calls of other architectures are killed by the main filter.
	filter := slices.Concat(load(numberOffset), ifOneOf([]uint32{unix.SYS_OPENAT2}, fail(unix.ENOSYS)))
	for call, argument := range modeAt {
		filter = append(filter, ifOneOf([]uint32{call}, checkMode(argument))...)
	}
	for call, argument := range flagsAt {
		creating := ifAnyBit(unix.O_CREAT|unix.O_TMPFILE&^unix.O_DIRECTORY, checkMode(argument+1))
		filter = append(filter, ifOneOf([]uint32{call}, slices.Concat(load(firstArgOffset+8*argument), creating, allow))...)
	}
	return install(append(filter, allow...))
}
