package sshserver

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/session"
	"github.com/ferry/ferry/internal/wire"
)

const (
	// forever is the helper's patience with silence. The job's own link notices a dead node, and a pull may pause the helper for long.
	forever = 1000 * time.Hour
	// farewell is how long the helper has to end, before it is left to notice the silence.
	farewell = 3 * time.Second
	// maxReply bounds a message from the sandbox.
	maxReply = 16 << 10
)

var errHelperGone = errors.New("the helper has gone")

// A helper is home's end of package sshhelper.
type helper struct {
	session *wire.Session
	// opening keeps the channels of one request together.
	opening sync.Mutex
}

// withHelper starts a helper in the sandbox, and calls use once that answers. The end of ctx closes the helper's session.
func withHelper(ctx context.Context, live session.Live, use func(*helper) error) error {
	err := withHelperIn(ctx, live, "", use)
	if fault.HasKind(err, fault.NoFolder) {
		return withHelperIn(ctx, live, "/", use) // the working folder is gone
	}
	return err
}

func withHelperIn(ctx context.Context, live session.Live, dir string, use func(*helper) error) error {
	jobIn, toJob := io.Pipe()
	fromJob, jobOut := io.Pipe()
	h := &helper{session: wire.PatientClient(pipePair{fromJob, toJob}, forever)}
	defer context.AfterFunc(ctx, h.session.Close)()
	leave := make(chan struct{})
	ended := make(chan struct{})
	var exit *follow.Exit
	var jobErr error
	go func() {
		defer close(ended)
		defer h.session.Close()
		exit, jobErr = live.Exec(context.WithoutCancel(ctx), session.Command{
			Args:    []string{protocol.Program, protocol.SSHHelperVerb, "-"},
			Dir:     dir,
			Timeout: protocol.NoTimeout,
			Streams: call.Streams{Stdin: jobIn, Stdout: jobOut, Leave: leave},
		})
	}()
	greetErr := h.greet()
	var useErr error
	if greetErr == nil {
		useErr = use(h)
	}
	h.session.Close()
	defer time.AfterFunc(farewell, func() { close(leave) }).Stop()
	<-ended
	switch {
	case ctx.Err() != nil:
		return nil
	case greetErr == nil && !errors.Is(useErr, errHelperGone):
		return useErr
	case jobErr != nil:
		return jobErr
	}
	return explainEnd(live.Run(), exit, greetErr == nil)
}

// explainEnd is the error for a helper that has ended while it was still wanted.
func explainEnd(run *runs.Run, exit *follow.Exit, hadAnswered bool) error {
	const unknownVerb = 1
	switch {
	case !hadAnswered && exit.Code != nil && *exit.Code == unknownVerb:
		return fault.New(fault.Refused, "%s was started by an earlier ferry, which serves no SSH; it goes on", run.Title()).
			WithHint("use `ferry shell %s`, or start it again", run.ID)
	case exit.OutOfMemory:
		return fault.New(fault.Transfer, "a lack of memory in %s has ended the connection", run.Title()).WithKind(fault.CutOff).
			WithHint("connect again; --memory sets the limit of a new run")
	}
	return fault.New(fault.Transfer, "%s has ended, or has dropped the connection; its files are safe", run.Title()).WithKind(fault.CutOff).
		WithHint("`ferry show %s` says whether it still runs; if so, connect again", run.ID)
}

// pipePair is home's end of the job's stdout and stdin.
type pipePair struct {
	*io.PipeReader
	*io.PipeWriter
}

func (p pipePair) Close() error { return errors.Join(p.PipeReader.Close(), p.PipeWriter.Close()) }

// open sends a request on a new channel, and returns that one with more that follow it.
func (h *helper) open(request protocol.SSHRequest, more int) (channels []*wire.Channel, err error) {
	h.opening.Lock()
	defer h.opening.Unlock()
	channels = make([]*wire.Channel, 1+more)
	for i := range channels {
		if channels[i], err = h.session.Open(); err != nil {
			return nil, err
		}
	}
	return channels, wire.Send(channels[0], request)
}

// ask returns the channel of a request that the helper has said yes to.
func (h *helper) ask(request protocol.SSHRequest) (*wire.Channel, error) {
	channels, err := h.open(request, 0)
	if err != nil {
		return nil, err
	}
	reply, err := wire.Receive[protocol.TunnelReply](channels[0], maxReply)
	if err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	if err != nil {
		channels[0].Close()
		return nil, err
	}
	return channels[0], nil
}

// greet returns once the helper is there.
func (h *helper) greet() error {
	channel, err := h.ask(protocol.SSHRequest{})
	if err == nil {
		channel.Close()
	}
	return err
}

// isGone reports whether the helper's session has ended.
func (h *helper) isGone() bool {
	select {
	case <-h.session.Done():
		return true
	default:
		return false
	}
}

// feed passes the client's bytes to a connection of the helper's, and then their end.
func feed(to net.Conn, from io.Reader) {
	if _, err := io.Copy(to, from); err == nil {
		_ = to.(interface{ CloseWrite() error }).CloseWrite() // it fails only with the connection
	}
}
