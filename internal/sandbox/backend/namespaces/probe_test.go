//go:build linux

package namespaces

import (
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/sandbox"
)

const (
	notFound   = 127 // a shell's exit code
	lastSignal = 64
	x32Bit     = 0x40000000 // in the number of a call of the x32 ABI
)

// probes are what the test binary does in place of the tests when its first
// argument names one.
var probes = map[string]func(args []string){
	"inside": func([]string) { fmt.Println(sandbox.Inside()) },

	"dial": func(args []string) {
		_, err := net.Dial(args[0], args[1])
		fmt.Println(err == nil)
	},

	"listen": func(args []string) {
		listener, err := net.Listen(args[0], args[1])
		check(err)
		fmt.Println("listening")
		for {
			_, err := listener.Accept()
			check(err)
		}
	},

	"filter": func([]string) {
		for _, c := range filteredCalls {
			if _, _, errno := unix.Syscall(c.number, c.first, c.second, 0); errno != c.want {
				fmt.Printf("%s: got %v, want %v\n", c.name, errno, c.want)
			}
		}
	},

	"trace-init": func([]string) { fmt.Println(unix.PtraceSeize(1)) },

	// Queued signals take another way through Go's runtime than those of kill.
	"signal-init": func([]string) {
		for range 200 {
			for signal := syscall.Signal(1); signal <= lastSignal; signal++ {
				const queued = -1
				info := unix.Siginfo{Signo: int32(signal), Code: queued}
				_ = unix.Kill(1, signal)
				_, _, _ = unix.Syscall(unix.SYS_RT_SIGQUEUEINFO, 1, uintptr(signal), uintptr(unsafe.Pointer(&info)))
			}
		}
	},

	// host starts a sandbox from WORKSPACE HOME SCRATCH once its stdin ends, and runs SCRIPT in it.
	"host": func(args []string) {
		_, err := io.ReadAll(os.Stdin)
		check(err)
		s, err := startUnlimited(sandbox.Config{Workspace: args[0], Home: args[1], Scratch: args[2], Path: systemPath})
		check(err)
		p, err := s.Run(sandbox.Command{Args: sh(args[3]).Args, Env: s.Env(), Stdout: os.Stdout, Stderr: os.Stdout})
		check(err)
		_, err = p.Wait()
		check(err)
		check(s.Close())
	},

	"check": func(args []string) {
		refused := fault.From(Check(args[0]), 0)
		fmt.Println(refused.Code, refused.Hint)
	},
}

func check(err error) {
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// filteredCalls have arguments with which, unfiltered, they would do no harm and end otherwise.
var filteredCalls = []struct {
	name                  string
	number, first, second uintptr
	want                  unix.Errno
}{
	{"user namespace by unshare", unix.SYS_UNSHARE, unix.CLONE_NEWUSER, 0, unix.EPERM},
	{"user namespace by clone", unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_FS, 0, unix.EPERM},
	{"clone3", unix.SYS_CLONE3, 0, 0, unix.ENOSYS},
	{"io_uring", unix.SYS_IO_URING_SETUP, 0, 0, unix.ENOSYS},
	{"keyctl", unix.SYS_KEYCTL, 9999, 0, unix.EPERM},
	{"bpf", unix.SYS_BPF, 9999, 0, unix.EPERM},
	{"TIOCSTI", unix.SYS_IOCTL, 9999, unix.TIOCSTI, unix.EPERM},
	{"TIOCSTI with high bits", unix.SYS_IOCTL, 9999, 1<<32 | unix.TIOCSTI, unix.EPERM},
	{"TIOCLINUX", unix.SYS_IOCTL, 9999, unix.TIOCLINUX, unix.EPERM},
	{"another ioctl", unix.SYS_IOCTL, 9999, unix.TCGETS, unix.EBADF},
	{"vsock", unix.SYS_SOCKET, unix.AF_VSOCK, 0, unix.EAFNOSUPPORT},
	{"x32", x32Bit | unix.SYS_GETPID, 0, 0, unix.ENOSYS},
}
