package transport

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// A Peer is the far end of a stream.
type Peer struct {
	// Node is what a run's record keeps, to find the node again.
	Node config.Node
	// Uncompressed is for a stream on which bytes cost less than compressing them.
	Uncompressed bool
}

// Encode returns the bytes of a request, which can be sent before the node program has started.
func (p Peer) Encode(request protocol.Request) (string, error) {
	var message bytes.Buffer
	err := p.send(wire.NewChannel(&message, false), request)
	return message.String(), err
}

func (p Peer) send(to *wire.Channel, request protocol.Request) error {
	request.Path = p.Node.Path
	request.Compress = !p.Uncompressed
	return wire.Send(to, request)
}

// Connect returns a Conn that writes to in and reads from out. It takes over both.
func (p Peer) Connect(in io.WriteCloser, out io.ReadCloser) *Conn {
	c := &Conn{peer: p, in: in, rawOut: out, out: bufio.NewReaderSize(out, 64<<10)}
	c.requests = wire.NewChannel(counted{c}, false)
	return c
}

// Start runs cmd and returns a Conn on its stdin and stdout. The process gets a
// session of its own, so that a Ctrl-C meant for the user's command does not cut the stream.
func (p Peer) Start(cmd *exec.Cmd) (*Conn, error) {
	childIn, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childIn.Close()
	out, childOut, err := os.Pipe()
	if err != nil {
		_ = in.Close()
		return nil, err
	}
	defer childOut.Close()
	c := p.Connect(in, out)
	child := &process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdin = childIn
	cmd.Stdout = childOut
	cmd.Stderr = &child.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = 100 * time.Millisecond
	if err := cmd.Start(); err != nil {
		c.Close()
		return nil, err
	}
	c.process = child
	go func() {
		_ = cmd.Wait()
		close(child.exited)
	}()
	return c, nil
}

// Serve runs cmd, which must lead to the node program's serve verb, and sends request without waiting for it to start.
func (p Peer) Serve(ctx context.Context, cmd *exec.Cmd, request protocol.Request) (*Conn, error) {
	first, err := p.Encode(request)
	if err != nil {
		return nil, err
	}
	conn, err := p.Start(cmd)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Greet(ctx, first); err != nil {
		return nil, err
	}
	return conn, nil
}

// AwaitReply calls open, which sends a request, and reads the reply. With an error, no stream stays open.
func AwaitReply(ctx context.Context, open func() (*Conn, error)) (*Conn, protocol.Reply, error) {
	conn, err := open()
	if err != nil {
		return nil, protocol.Reply{}, err
	}
	reply, err := conn.reply(ctx)
	if err != nil {
		conn.Close()
		return nil, reply, err
	}
	return conn, reply, nil
}

// Architecture returns Go's name for a node's processor. It takes what `uname -s -m` prints there.
func Architecture(system string) (string, error) {
	kernel, machine, _ := strings.Cut(system, " ")
	if arch := nodebin.Machines[machine]; kernel == "Linux" && arch != "" {
		return arch, nil
	}
	return "", fault.New(fault.NoNode, "it runs %.40q", system).WithHint("a node needs Linux on x86-64 or arm64")
}

// A process is the program at home that carries a stream: ssh, for example.
type process struct {
	cmd    *exec.Cmd
	stderr tail
	exited chan struct{}
}

// complaint returns what the process has printed on stderr, or nil. It first gives the process a moment to exit.
func (p *process) complaint() *Unreachable {
	select {
	case <-p.exited:
	case <-time.After(time.Second):
	}
	all := p.stderr.String()
	text := strings.TrimSpace(all)
	if text == "" {
		return nil
	}
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	return &Unreachable{Said: strings.TrimSpace(lastLine), All: all}
}

// killIfStuck kills the process unless it exits by itself soon.
func (p *process) killIfStuck() {
	select {
	case <-p.exited:
	case <-time.After(5 * time.Second):
		_ = p.cmd.Process.Kill()
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-kept):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
