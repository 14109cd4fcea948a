//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// The stages of init in a pod that has a nested network. A process with threads
// cannot enter a user namespace, so process 1 leaves the work to a child.
const (
	nestStage  = "nest"  // in the new namespaces, with the rights to set them up
	trialStage = "trial" // the same, only to see whether that works
	joinStage  = "join"  // with no rights left
)

// PodInit is process 1 of the command's container, or with one of the stages above, its child.
func PodInit(stage string) error {
	runtime.LockOSThread() // privileges are dropped by thread
	switch stage {
	case nestStage, trialStage:
		if err := errors.Join(raiseLoopback(), dropPrivileges(identity{})); err != nil || stage == trialStage {
			return err
		}
		// No thread that still has the capabilities survives this.
		return syscall.Exec(Program, podInitArgs(joinStage), os.Environ())
	case joinStage:
		return lodge(controlFD)
	}
	if os.Getpid() != 1 {
		return errors.New("only a pod starts this, as its first process")
	}
	enclosure, err := state.Read(ferryDir + "/" + enclosureFile)
	if err != nil {
		return err
	}
	socket, err := connectToNode()
	if err != nil {
		return err
	}
	if Enclosure(enclosure) != Nested {
		return lodge(socket)
	}
	if err := deafen(); err != nil {
		return err
	}
	err = runNested(nestStage, uintptr(socket))
	// The node takes the socket's end to mean that nothing runs any more, also if the child was killed.
	for unix.Kill(-1, unix.SIGKILL) == nil {
		_, _ = unix.Wait4(-1, nil, 0, nil)
	}
	return err
}

// CanNest reports whether a container like this one can give commands a network of their own.
func CanNest() bool { return runNested(trialStage) == nil }

func podInitArgs(stage string) []string { return []string{protocol.NodeName, protocol.InitVerb, stage} }

// runNested runs a stage in new user and network namespaces. From in there,
// nothing can trace this process or enter its network.
func runNested(stage string, control ...uintptr) error {
	uid, gid := os.Geteuid(), os.Getegid()
	child, err := syscall.ForkExec("/proc/self/exe", podInitArgs(stage), &syscall.ProcAttr{
		Env: os.Environ(), Files: append([]uintptr{0, 1, 2}, control...),
		Sys: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SETPCAP},
		},
	})
	for err == nil || err == unix.EINTR {
		var status unix.WaitStatus
		switch _, err = unix.Wait4(child, &status, unix.WUNTRACED, nil); {
		case err != nil:
		case status.Stopped():
			err = unix.Kill(child, unix.SIGCONT) // a command has stopped all that it could
		case status.Exited() && status.ExitStatus() == 0:
			return nil
		default:
			return fmt.Errorf("init ended with the status %#x", status)
		}
	}
	return fmt.Errorf("making a network namespace: %w", err)
}

// connectToNode waits for the node, which listens once a run has come.
func connectToNode() (int, error) {
	for waited := time.Duration(0); ; {
		socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return 0, err
		}
		if err = unix.Connect(socket, &unix.SockaddrUnix{Name: podSocket}); err == nil {
			return socket, nil
		}
		if closeFDs(socket); err != unix.ECONNREFUSED && err != unix.EINTR {
			return 0, fmt.Errorf("connecting to the node: %w", err)
		}
		pause := min(5*time.Millisecond+waited/200, time.Second)
		time.Sleep(pause)
		waited += pause
	}
}
