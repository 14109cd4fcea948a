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
		return joinPod()
	}
	enclosure, err := state.Read(ferryDir + "/" + enclosureFile)
	if err != nil {
		return err
	}
	if Enclosure(enclosure) != Nested {
		return joinPod()
	}
	if err := deafen(); err != nil {
		return err
	}
	return runNested(nestStage)
}

// CanNest reports whether a container like this one can give commands a network of their own.
func CanNest() bool { return runNested(trialStage) == nil }

func podInitArgs(stage string) []string { return []string{protocol.NodeName, protocol.InitVerb, stage} }

// runNested runs a stage in new user and network namespaces. From in there,
// nothing can trace this process or enter its network.
func runNested(stage string) error {
	uid, gid := os.Geteuid(), os.Getegid()
	child, err := syscall.ForkExec("/proc/self/exe", podInitArgs(stage), &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2},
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

// joinPod waits for the node, which listens once a run has come.
func joinPod() error {
	socket := ferryDir + "/" + socketName
	for waited := time.Duration(0); ; {
		// The socket gets this mode when it listens.
		if info, err := os.Stat(socket); err == nil && info.Mode().Perm() == 0o666 {
			break
		}
		pause := min(5*time.Millisecond+waited/200, time.Second)
		time.Sleep(pause)
		waited += pause
	}
	return join(socket)
}
