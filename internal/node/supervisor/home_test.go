//go:build linux

package supervisor

import (
	"crypto/sha1"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/pid1"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == sandbox.InitName {
		pid1.Main()
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A home speaks the protocol to one supervisor, whose commands run with no sandbox around them.
type home struct {
	*testing.T
	nodeDir string
	folder  runfolder.Folder
	// main is the connection that started the run.
	main *connection
	// supervised returns when the supervisor has gone.
	supervised func() error
}

// emptyTree is the one tree of every trip here.
var emptyTree = protocol.Tree{Name: "tree", Files: protocol.Delta{Key: tree.Manifest{}.Key()}}

func shell(script string) protocol.Command {
	return protocol.Command{Args: []string{"sh", "-c", script}}
}

// send transfers a trip, whose command does not start until proceed.
func send(t *testing.T, trip protocol.Trip) *home {
	h := &home{T: t, nodeDir: filepath.Join(t.TempDir(), "node")}
	start := &protocol.Start{
		Run:     state.Key(t.Name()),
		Stores:  []protocol.StoreRef{{Repository: state.Key("repository"), Rules: state.Key("rules"), Hash: object.SHA1}},
		Sandbox: protocol.Sandbox{Kind: protocol.NoSandbox},
		View:    protocol.View{Client: "first", Output: true, Owner: true, Result: true},
	}
	h.folder = must(runfolder.Of(h.nodeDir, start.Run))
	near, far := net.Pipe()
	done := make(chan error)
	go func() {
		done <- Supervise(h.nodeDir, protocol.Request{Start: start, Path: os.Getenv("PATH")}, far, io.NopCloser(nil))
	}()
	h.supervised = sync.OnceValue(func() error { return <-done })
	t.Cleanup(func() {
		if err := h.supervised(); err != nil {
			t.Error(err)
		}
	})
	h.main = h.connect(near)
	t.Cleanup(func() { _ = wire.Send(h.main.Control, protocol.Control{Kill: true}) })
	trip.Trees = []protocol.Tree{emptyTree}
	trip.MaxResult = 1 << 20
	trip.Command.Dir = protocol.WorkspaceDir + "/tree"
	trip.Command.Env = []string{"OF_THE_TRIP=shared"}
	h.main.check(wire.Send(h.main.Bulk, trip))
	h.main.sendNoObjects()
	return h
}

// start returns once the trip's first job has started.
func start(t *testing.T, trip protocol.Trip) *home {
	h := send(t, trip)
	h.main.proceed()
	return h
}

// attach asks the living supervisor.
func (h *home) attach(attach protocol.Attach) *connection { return h.connect(h.request(attach)) }

func (h *home) request(attach protocol.Attach) net.Conn {
	conn := must(h.folder.Dial())
	h.main.check(wire.Send(wire.NewChannel(conn, false), protocol.Request{Attach: &attach}))
	return conn
}

// replay asks the node after the supervisor has gone.
func (h *home) replay(attach protocol.Attach) *connection {
	near, far := net.Pipe()
	go func() { _ = Replay(h.nodeDir, h.folder, protocol.Request{Attach: &attach}, far) }()
	return h.connect(near)
}

func newJob(name string) protocol.Attach {
	return protocol.Attach{
		Job:  protocol.Job{ID: state.Key(name), New: true, Kept: true},
		View: protocol.View{Client: name, Output: true, Owner: true},
	}
}

// startJob returns once the job's command has started.
func (h *home) startJob(name string, command protocol.Command) *connection {
	h.Helper()
	return h.attach(newJob(name)).run(command)
}

// A connection has a session only if the reply accepted it.
type connection struct {
	*testing.T
	protocol.Channels
	reply   protocol.Reply
	session *wire.Session
}

func (h *home) connect(stream net.Conn) *connection {
	h.Helper()
	h.Cleanup(func() { _ = stream.Close() })
	c := &connection{T: h.T, reply: must(wire.Receive[protocol.Reply](wire.NewChannel(stream, false), protocol.MaxSmall))}
	if c.reply.Fault != nil {
		h.Fatal(c.reply.Fault)
	}
	if !c.reply.Over && !c.reply.NotStarted {
		c.session = wire.Client(stream, false)
		c.Channels = must(protocol.NewChannels(c.session.Open))
	}
	return c
}

func (c *connection) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *connection) wantAccepted() {
	c.Helper()
	if c.session == nil {
		c.Fatalf("the request was refused: %+v", c.reply)
	}
}

func (c *connection) sendEmptyPack() {
	header := []byte("PACK\x00\x00\x00\x02\x00\x00\x00\x00")
	sum := sha1.Sum(header)
	c.check(c.Bulk.SendBytes(append(header, sum[:]...)))
}

func (c *connection) sendNoObjects() {
	c.sendEmptyPack()
	must(wire.Receive[protocol.Need](c.Bulk, protocol.MaxList))
}

func (c *connection) ask(control protocol.Control) { c.check(wire.Send(c.Control, control)) }

func (c *connection) run(command protocol.Command) *connection {
	c.Helper()
	c.wantAccepted()
	c.check(wire.Send(c.Bulk, command))
	c.proceed()
	return c
}

func (c *connection) proceed() {
	c.Helper()
	c.ask(protocol.Control{Proceed: true})
	if event := c.await(func(event protocol.Event) bool { return event.Started }); event.Fault != nil {
		c.Fatal(event.Fault)
	}
}

// await returns the first event that is wanted, or is a fault.
func (c *connection) await(wanted func(protocol.Event) bool) protocol.Event {
	for {
		if event := must(wire.Receive[protocol.Event](c.Control, protocol.MaxSmall)); wanted(event) || event.Fault != nil {
			return event
		}
	}
}

func (c *connection) wantEnding(want protocol.Ending) {
	c.Helper()
	event := c.await(func(event protocol.Event) bool { return event.Ended != nil })
	if event.Fault != nil {
		c.Fatal(event.Fault)
	}
	if *event.Ended != want {
		c.Errorf("it ended with %+v, want %+v", *event.Ended, want)
	}
}

// The two outputs.
const stdout, stderr = 0, 1

// wantOutput reads until as much has come as is wanted, or the output ends.
func (c *connection) wantOutput(output int, want string) {
	c.Helper()
	var got string
	for len(got) < len(want) {
		chunk := must(c.Output[output].ReceiveBytes(protocol.MaxSmall))[protocol.OutputHeader:]
		if len(chunk) == 0 {
			break
		}
		got += string(chunk)
	}
	if got != want {
		c.Errorf("output %d is %q, want %q", output, got, want)
	}
}

func (c *connection) endInput() { c.check(c.Stdin.SendBytes(nil)) }

// wantChanges reads a result, and compares the paths in it.
func (c *connection) wantChanges(want ...string) {
	c.Helper()
	c.wantAccepted()
	result := must(wire.Receive[protocol.Result](c.Bulk, protocol.MaxSmall))
	var got []string
	for _, e := range must(tree.ParsePatch(string(must(c.Bulk.ReceiveBytes(protocol.MaxList))), protocol.MaxChanges)) {
		got = append(got, e.Path)
	}
	if result.Trees[0].PackSize > 0 {
		must(c.Bulk.ReceiveBytes(protocol.MaxList))
	}
	if !slices.Equal(got, want) {
		c.Errorf("the changes are to %q, want %q", got, want)
	}
}
