//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

// The stages of init in a pod that has a nested network. A process with threads
// cannot enter a user namespace, so process 1 leaves the work to a child.
const (
	nestStage  = "nest"  // in the new namespaces, with the rights to set them up
	trialStage = "trial" // the same, only to see whether that works
	joinStage  = "join"  // with no rights left
)

// MainInPod is process 1 of the command's container. With one of the stages above, it is that process's child.
func MainInPod(stage string) error {
	runtime.LockOSThread() // privileges belong to a thread
	switch stage {
	case nestStage, trialStage:
		if err := raiseLoopback(); err != nil {
			return err
		}
		if err := dropPrivileges(control.Identity{}); err != nil || stage == trialStage {
			return err
		}
		// No thread that still has the capabilities survives this.
		return syscall.Exec(protocol.Program, podInitArgs(joinStage), os.Environ())
	case joinStage:
		return serveJoined(control.InitFD)
	}
	if os.Getpid() != 1 {
		return errors.New("only a pod starts this, as its first process")
	}
	enclosure, err := state.Read(control.FerryDir + "/" + control.EnclosureFile)
	if err != nil {
		return err
	}
	socket, err := connectToNode()
	if err != nil {
		return err
	}
	if enclosure != control.NestedEnclosure {
		return serveJoined(socket)
	}
	if err := ignoreSignals(); err != nil {
		return err
	}
	err = runNested(nestStage, uintptr(socket))
	// When the socket closes, the node takes it that nothing runs any more. That must hold even if the child was killed.
	for unix.Kill(-1, unix.SIGKILL) == nil {
		_, _ = unix.Wait4(-1, nil, 0, nil)
	}
	return err
}

// CanNest reports whether a container like this one can give commands a network of their own.
func CanNest() bool { return runNested(trialStage) == nil }

func podInitArgs(stage string) []string { return []string{protocol.NodeName, protocol.InitVerb, stage} }

// runNested runs a stage in new user and network namespaces, with fds after its standard streams.
// From in there, nothing can trace this process or enter its network.
func runNested(stage string, fds ...uintptr) error {
	uid := os.Geteuid()
	gid := os.Getegid()
	child, err := syscall.ForkExec(sys.OwnProgram, podInitArgs(stage), &syscall.ProcAttr{
		Env: os.Environ(), Files: append([]uintptr{0, 1, 2}, fds...),
		Sys: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SETPCAP},
		},
	})
	for err == nil || err == unix.EINTR {
		var status unix.WaitStatus
		_, err = unix.Wait4(child, &status, unix.WUNTRACED, nil)
		switch {
		case err != nil:
		case status.Stopped():
			err = unix.Kill(child, unix.SIGCONT) // a command has sent it SIGSTOP, which it cannot ignore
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
	sockets, err := state.Read(control.FerryDir + "/" + control.PodSocketsFile)
	if err != nil {
		return 0, err
	}
	node, own, _ := strings.Cut(sockets, " ")
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = unix.Bind(socket, &unix.SockaddrUnix{Name: own})
	}
	if err != nil {
		return 0, err
	}
	for waited := time.Duration(0); ; {
		if err = unix.Connect(socket, &unix.SockaddrUnix{Name: node}); err == nil {
			return socket, nil
		}
		if err != unix.ECONNREFUSED && err != unix.EINTR {
			return 0, fmt.Errorf("connecting to the node: %w", err)
		}
		pause := min(5*time.Millisecond+waited/200, time.Second)
		time.Sleep(pause)
		waited += pause
	}
}
