package follow

import (
	"context"
	"errors"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/transport"
)

// A Prober asks one node about its runs, again and again over one stream. It is not safe for concurrent use.
type Prober struct {
	Call *call.Call
	conn *transport.Conn
}

// Ask sends probe about list, which is not empty and all on the Prober's node. A node that was made for a run, and is gone,
// answers that the run has ended.
func (p *Prober) Ask(ctx context.Context, list []*runs.Run, probe protocol.Probe) (*protocol.Status, error) {
	for _, run := range list {
		probe.Runs = append(probe.Runs, run.ID)
	}
	reply, err := p.send(ctx, list[0], protocol.Request{Probe: &probe})
	if _, isGone := errors.AsType[*transport.Gone](err); isGone {
		return &protocol.Status{Ended: probe.Runs}, nil
	}
	if err == nil && reply.Status == nil {
		return nil, transport.ErrNoStatus
	}
	return reply.Status, err
}

func (p *Prober) send(ctx context.Context, run *runs.Run, request protocol.Request) (reply protocol.Reply, err error) {
	if p.conn != nil {
		if reply, err = p.conn.Ask(ctx, request); err == nil {
			return reply, nil
		}
		// The stream may have died since its last use, which says nothing of the node.
		p.Close()
		if ctx.Err() != nil {
			return reply, err
		}
	}
	node, err := nodeOf(ctx, p.Call, run)
	if err != nil {
		return reply, err
	}
	p.conn, reply, err = p.Call.Dialer.For(node).Dial(ctx, request, nil)
	return reply, err
}

// Close ends the stream. A later Ask opens another.
func (p *Prober) Close() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
	}
}
