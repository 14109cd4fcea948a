//go:build linux

package node

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/supervisor"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/gpu"
	"github.com/ferry/ferry/internal/sandbox/subid"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// stdio is the stream that home opened.
type stdio struct{}

func (stdio) Read(p []byte) (int, error)  { return os.Stdin.Read(p) }
func (stdio) Write(p []byte) (int, error) { return os.Stdout.Write(p) }
func (stdio) Close() error                { return errors.Join(os.Stdout.Close(), os.Stdin.Close()) }

// serve answers requests until one hands the stream over to a run. From then
// on this process only relays, so that its death costs the run nothing.
func serve(stateDir string) error {
	if _, err := fmt.Printf("%s %s\n", wire.Marker, protocol.Ready); err != nil {
		return err
	}
	first, decodeErr := base64.StdEncoding.DecodeString(os.Getenv(protocol.FirstRequestVariable))
	stateDir, err := filepath.Abs(stateDir)
	if err := errors.Join(decodeErr, err, os.Unsetenv(protocol.FirstRequestVariable)); err != nil {
		return err
	}
	home := wire.NewChannel(struct {
		io.Reader
		io.Writer
	}{io.MultiReader(bytes.NewReader(first), stdio{}), stdio{}}, false)
	dir := filepath.Join(stateDir, "node")
	outputs := new(outputServer)
	for {
		request, err := wire.Receive[protocol.Request](home, protocol.MaxList)
		if errors.Is(err, wire.ErrLost) {
			return nil
		}
		var reply *protocol.Reply
		if err == nil {
			err = errors.Join(state.Open(stateDir), os.MkdirAll(dir, 0o700))
		}
		if err == nil {
			reply, err = answer(dir, request, home, outputs)
		}
		if err != nil {
			reply = &protocol.Reply{Fault: fault.From(err, fault.Transfer)}
		}
		if reply == nil || wire.Send(home, reply) != nil {
			return nil //nolint:nilerr // home has gone, and there is nobody to tell
		}
	}
}

// answer returns no Reply if the stream has been handed over and has ended.
func answer(dir string, request protocol.Request, home *wire.Channel, outputs *outputServer) (*protocol.Reply, error) {
	switch {
	case request.Trunk:
		return nil, serveTrunk(dir, home)
	case request.Probe != nil:
		status, err := probe(dir, request)
		return &protocol.Reply{Status: status}, err
	case request.Collect != nil:
		freed, err := collect(dir, *request.Collect)
		return &protocol.Reply{Freed: freed}, err
	case request.Fetch != nil:
		folder, err := runfolder.Of(dir, request.Fetch.Run)
		if err != nil {
			return nil, err
		}
		return folder.Fetch(request.Fetch.Name, request.Fetch.Offset)
	case request.FetchOutput != nil:
		return outputs.answer(dir, *request.FetchOutput)
	case request.Provide != nil:
		return nil, provide(dir, *request.Provide, home)
	case request.Attach != nil:
		return nil, attach(dir, request, stdio{})
	case request.Start != nil:
		return start(dir, request)
	}
	return nil, errors.New("a request that this node does not know")
}

func start(dir string, request protocol.Request) (*protocol.Reply, error) {
	// Only an image knows what programs it has.
	if request.Start.Sandbox.Image == "" {
		request.Path = commandPath(dir, request.Path, false)
		if err := findProgram(request.Start.Program, request.Path); err != nil {
			return nil, err
		}
	}
	gpus, err := claimGPUs(request.Start)
	if errors.Is(err, gpu.ErrTaken) {
		busy := status(dir)
		busy.GPUsTaken = true
		return &protocol.Reply{Status: busy}, nil
	} else if err != nil {
		return nil, err
	}
	defer gpus.Close()
	request.Start.ClaimedGPUs = gpus.Names
	claim, err := claimPlace(request.Start.Limit)
	if errors.Is(err, errFull) {
		return &protocol.Reply{Status: status(dir)}, nil
	} else if err != nil {
		return nil, err
	}
	conn, err := spawnSupervisor(dir, claim, gpus, request.Start.Sandbox)
	if err != nil {
		return nil, err
	}
	relay(conn, request, stdio{})
	return nil, nil
}

// The descriptors that a supervisor is started with. The claims on its GPUs follow them.
const (
	streamFD = 3 + iota
	claimFD
)

// spawnSupervisor takes over both claims.
func spawnSupervisor(dir string, claim *os.File, gpus gpu.Claim, box protocol.Sandbox) (*os.File, error) {
	defer gpus.Close()
	defer claim.Close()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	near, far := os.NewFile(uintptr(pair[0]), "supervisor"), os.NewFile(uintptr(pair[1]), "home")
	defer far.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{protocol.NodeName, "supervise", dir}, Dir: "/",
		ExtraFiles: append([]*os.File{far, claim}, gpus.Files...), SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if box.Docker {
		return near, subid.Start(cmd) // it must be able to read and change what containers write
	}
	return near, cmd.Start()
}

func supervise(dir string) error {
	syscall.CloseOnExec(streamFD)
	if err := syscall.SetNonblock(streamFD, true); err != nil {
		return err
	}
	stream := os.NewFile(streamFD, "home")
	request, err := wire.Receive[protocol.Request](wire.NewChannel(stream, false), protocol.MaxList)
	if err != nil || request.Start == nil {
		return errors.Join(err, errUsage)
	}
	err = supervisor.Supervise(dir, request, stream, inheritClaims(request.Start))
	_ = stream.Close()
	if state.Due(filepath.Join(dir, "collected"), 24*time.Hour) {
		_, _ = collect(dir, protocol.Collect{Retention: request.Start.Retention}) // clean-up never fails a run
	}
	return err
}

// attach joins the run's supervisor, or stands in for one that has gone. For a
// moment at either end of its life a supervisor has the lock and no socket.
func attach(dir string, request protocol.Request, home io.ReadWriteCloser) error {
	folder, err := runfolder.Of(dir, request.Attach.Run)
	if err != nil {
		return err
	}
	for {
		if conn, err := folder.Dial(); err == nil {
			relay(conn, request, home)
			return nil
		}
		if err := supervisor.Replay(dir, folder, request, home); !errors.Is(err, supervisor.ErrAlive) {
			return nil // home sees the stream end, whatever went wrong on it
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// relay passes on request and then all bytes, until the supervisor hangs up.
// When home hangs up first, the supervisor still gets all that it had sent.
func relay(conn io.ReadWriteCloser, request protocol.Request, home io.ReadWriter) {
	if wire.Send(wire.NewChannel(conn, false), request) != nil {
		_ = conn.Close()
		return
	}
	go func() {
		passOn(conn, home)
		_ = conn.Close()
	}()
	passOn(unfailing{home}, conn)
}

// buffers are kept, since a trunk relays many short commands.
var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// passOn copies until either side ends. The wrappers keep io from using a smaller buffer of its own.
func passOn(to io.Writer, from io.Reader) {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
}

// unfailing writes to home and never fails, so that the relay goes on until
// the last of home's messages, which says that the result arrived, is through.
type unfailing struct{ home io.Writer }

func (u unfailing) Write(p []byte) (int, error) {
	_, _ = u.home.Write(p)
	return len(p), nil
}
