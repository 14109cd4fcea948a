//go:build linux

// Package supervisor owns one run on a node: its sandbox, its logs and its
// result. It is a detached process that clients come to and leave, so a lost
// connection is only a detach. A run's folder holds:
//
//	spec            written before the command starts; enough to capture without the supervisor
//	socket          where a living supervisor listens; it also holds the folder's lock
//	stdout, stderr  the latest output
//	ending          how the command ended, in a form that fits on a full disk
//	outcome         how the command ended and what it changed
//	*-spare         a second copy of the spec and of the outcome
//	checking        the outcome is saved, and a check is judging it
//	jobs/           the output of a session's commands
//	files/          those of --file
//	objects-N/      the content of those changes, until home has them
//	attachment-*    other files that come home, likewise
//	shown/          what the sandbox sees at protocol.ShownDir
//	received        home has the result
package supervisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A Folder is where a node keeps one run.
type Folder string

// Folders lists the runs of a node.
func Folders(nodeDir string) (folders []Folder) {
	for _, name := range state.Names(filepath.Join(nodeDir, "runs")) {
		folders = append(folders, Folder(filepath.Join(nodeDir, "runs", name)))
	}
	return folders
}

// FolderOf returns the folder of a run, which need not exist.
func FolderOf(nodeDir, run string) (Folder, error) {
	if !state.IsKey(run) {
		return "", fmt.Errorf("%q is no run's id", run)
	}
	return Folder(filepath.Join(nodeDir, "runs", run)), nil
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

func (f Folder) objects(tree int) string { return f.path(fmt.Sprint("objects-", tree)) }

// shown is the folder that the sandbox sees, read-only, at protocol.ShownDir.
func (f Folder) shown() string { return f.path("shown") }

// ID is the run's id.
func (f Folder) ID() string { return filepath.Base(string(f)) }

// Started reports whether the command may have run.
func (f Folder) Started() bool { return existsEither(f.path("spec")) }

// Ended reports whether the command is over, or never started and never will.
func (f Folder) Ended() bool {
	return state.Exists(f.path("outcome")) && !state.Exists(f.path("checking")) || !state.Busy(string(f))
}

// Received returns when home took the result, or the zero time.
func (f Folder) Received() time.Time {
	if info, err := os.Stat(f.path("received")); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// MarkReceived deletes the result, which home has or does not want.
func (f Folder) MarkReceived() error {
	err := os.WriteFile(f.path("received"), nil, 0o600)
	for _, name := range state.Names(string(f)) {
		if err == nil && (strings.HasPrefix(name, "objects-") || strings.HasPrefix(name, attachmentPrefix)) {
			err = os.RemoveAll(f.path(name))
		}
	}
	return err
}

// removeScratch deletes what only a living sandbox needs.
func (f Folder) removeScratch() (err error) {
	for _, name := range []string{"scratch", "jobs", "files", "exchange", "shown"} {
		err = errors.Join(err, state.RemoveAll(f.path(name)))
	}
	return err
}

// Holds returns the workspace that has work of this run's which is nowhere
// else, or "".
func (f Folder) Holds() string {
	spec, _ := loadEither[spec](f.path("spec"))
	outcome, err := loadEither[outcome](f.path("outcome"))
	if outcome.Incomplete || err != nil && f.Received().IsZero() && f.hasFilesIn(spec.Workspace) {
		return spec.Workspace
	}
	return ""
}

// Stores lists those of the run's trees. Its workspace lies in the first at most.
func (f Folder) Stores() []protocol.StoreRef {
	spec, _ := loadEither[spec](f.path("spec"))
	return spec.Stores
}

// spec leaves out the command, whose variables may be secrets.
type spec struct {
	Stores    []protocol.StoreRef
	Trees     []protocol.Tree
	Workspace string
	MaxResult int64
	Boot      string
	// Machine is the node's host name.
	Machine string
	// Identity is zero where it is the built-in sandbox's.
	Identity workspace.Identity
	Started  int64 // on the file system's clock
}

type outcome struct {
	Ending     protocol.Ending
	Result     protocol.Result
	Changes    [][]byte
	Incomplete bool
}

// withSocket gives use a name for the socket that fits a socket address,
// however long the folder's path is.
func (f Folder) withSocket(use func(*net.UnixAddr) error) error {
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/socket", dir.Fd())}), dir.Close())
}

func (f Folder) listen() (listener *net.UnixListener, err error) {
	_ = os.Remove(f.path("socket"))
	err = f.withSocket(func(address *net.UnixAddr) error {
		if listener, err = net.ListenUnix("unix", address); err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return err
	})
	return listener, err
}

// Dial connects to the run's supervisor, if it is alive.
func (f Folder) Dial() (conn *net.UnixConn, err error) {
	err = f.withSocket(func(address *net.UnixAddr) error {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}
