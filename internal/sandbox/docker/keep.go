//go:build linux

package docker

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// ListenerFD is where the keeper, and each process down to dockerd, has the listening Socket.
const ListenerFD = 3

// Keep serves the socket until the sandbox ends. An engine that was killed, as before a check, is thus back for the next client.
func Keep() error {
	unix.Umask(0o022)
	socket := os.NewFile(ListenerFD, Socket)
	unusable := errors.Join(coverKeys(), clearStore(), routeToLoopback())
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: ListenerFD, Events: unix.POLLIN}}, -1); err == unix.EINTR {
			continue
		} else if err != nil {
			return err
		}
		err := unusable
		if err == nil {
			err = runEngine(socket)
		}
		if err != nil {
			refuse(socket, err)
		}
	}
}

// keysFile lists the names of the kernel keys of the node's user.
const keysFile = "/proc/keys"

// coverKeys hides keysFile as the sandbox does. This cover cannot be locked, since no container could then have a /proc.
func coverKeys() error {
	if err := unix.Mount(os.DevNull, keysFile, "", unix.MS_BIND, ""); err != nil && err != unix.ENOENT {
		return fmt.Errorf("covering %s: %w", keysFile, err)
	}
	return nil
}

// routeToLoopback lets the sandbox's firewall lead a container's connection to the proxy, which listens on 127.0.0.1.
func routeToLoopback() error {
	return os.WriteFile("/proc/sys/net/ipv4/conf/all/route_localnet", []byte("1"), 0)
}

// runEngine returns when an engine has ended, with all its containers and mounts. It is no error if that was killed.
func runEngine(socket *os.File) error {
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	engine := &exec.Cmd{
		Path: protocol.Program, Args: []string{control.InitName, control.DockerRole, bootStep},
		Stdout: log, Stderr: log, ExtraFiles: []*os.File{socket},
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS},
	}
	err = engine.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok {
		return err
	} else if !exit.Exited() {
		return nil
	}
	said, _ := os.ReadFile(logFile) // without it, the exit status is all that is known
	lines := strings.Split(strings.TrimSpace(string(said)), "\n")
	return fmt.Errorf("%.600s (%w)", lines[len(lines)-1], err)
}

// refuse tells clients why there is no engine, until none has called for a moment. A client makes several calls before it gives up.
func refuse(socket *os.File, why error) {
	const patience = 2 * time.Second
	listener, err := net.FileListener(socket)
	if err != nil {
		time.Sleep(patience)
		return
	}
	defer listener.Close()
	for listener.(*net.UnixListener).SetDeadline(time.Now().Add(patience)) == nil {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		// A client that does not get the answer sees its connection end.
		_ = conn.SetDeadline(time.Now().Add(patience))
		request, _ := http.ReadRequest(bufio.NewReader(conn))
		answer := http.Response{
			StatusCode: http.StatusInternalServerError, ProtoMajor: 1, Request: request, Close: true,
			Body: io.NopCloser(strings.NewReader(why.Error())),
		}
		_ = answer.Write(conn)
		_ = conn.Close()
	}
}

// The steps are the first argument of control.DockerRole.
const (
	KeepStep     = "keep"
	bootStep     = "boot"
	runtimeStep  = "runtime"
	handOverStep = "hand-over"
)

// Main takes the step that args name.
func Main(args []string) error {
	if err := os.Setenv("PATH", sys.SystemPath); err != nil {
		return err
	}
	switch args[0] {
	case KeepStep:
		return Keep()
	case bootStep:
		return Boot()
	case runtimeStep:
		return Runtime(args[1:])
	case handOverStep:
		return HandOver(args[1:])
	}
	return fmt.Errorf("there is no step %q", args[0])
}
