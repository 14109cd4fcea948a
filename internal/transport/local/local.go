// Package local is the transport to this machine. The node program is a child process.
package local

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
)

// Node is this machine.
var Node = config.Node{Name: "local"}

// Kind is the row for this machine.
var Kind = transport.Kind{Owns: owns, New: newTransport, Parse: parse, Used: used}

// owns takes only a node that has nothing set but the name, and the PATH that a
// run's record keeps. So a node of a kind that is unknown here never runs at home.
func owns(node config.Node) bool {
	node.Path = ""
	return reflect.DeepEqual(node, Node)
}

func parse(place string, _ *config.Config) (config.Node, bool, error) {
	return Node, place == Node.Name, nil
}

func used(_ context.Context, env *transport.Env) []config.Node {
	if state.Exists(filepath.Join(env.StateDir, "node")) {
		return []config.Node{Node}
	}
	return nil
}

type machine struct {
	transport.Base
	env *transport.Env
}

func newTransport(env *transport.Env, node config.Node) transport.Transport {
	m := &machine{env: env}
	m.Base = transport.NewBase(node, m.Dial)
	return m
}

func (*machine) Traits() transport.Traits {
	return transport.Traits{IsHome: true, OnThisMachine: true, HasHostFolders: true, AdHoc: true}
}

func (m *machine) Dial(ctx context.Context, request protocol.Request, alive func()) (*transport.Conn, protocol.Reply, error) {
	return m.env.Share(Node.Identify(), m.dialAlone)(ctx, request, alive)
}

func (m *machine) dialAlone(ctx context.Context, request protocol.Request, _ func()) (*transport.Conn, protocol.Reply, error) {
	return transport.AwaitReply(ctx, func() (*transport.Conn, error) { return m.serve(ctx, request) })
}

// serve starts the node program, and sends it request.
func (m *machine) serve(ctx context.Context, request protocol.Request) (*transport.Conn, error) {
	if runtime.GOOS != "linux" {
		return nil, fault.New(fault.Uncontained, "the built-in sandbox needs Linux, and this is %s", runtime.GOOS).
			WithHint("use --image with Docker or Podman, or add a Linux machine with `ferry nodes add NAME USER@HOST`")
	}
	path, err := m.program(ctx, request)
	if err != nil {
		return nil, err
	}
	peer := transport.Peer{Node: Node, Uncompressed: true}
	peer.Node.Path = os.Getenv("PATH")
	// The child goes on in node.Main, and then in node.serve.
	return peer.Serve(ctx, &exec.Cmd{Path: path, Args: []string{protocol.NodeName, "serve", m.env.StateDir}, Dir: "/"}, request)
}

// program returns the path of a node program that can serve request.
func (m *machine) program(ctx context.Context, request protocol.Request) (string, error) {
	path := m.env.LocalProgram
	// In an image, the program is the container's init, and finds no libraries.
	inImage := request.Start != nil && request.Start.Sandbox.Image != ""
	if path != "" && os.Getenv("FERRY_NODE") == "" && (!inImage || nodebin.Static(path)) {
		return path, nil
	}
	program, err := m.env.Programs.Program(ctx, runtime.GOARCH)
	return program.Path, err
}
