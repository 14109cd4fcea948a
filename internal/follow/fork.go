package follow

import (
	"context"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/transport"
)

// A ForkPoint is a copy of a session as it was at one moment, which its node keeps until Close.
type ForkPoint struct {
	Node   config.Node
	Origin protocol.Origin
	conn   *transport.Conn
}

// OpenForkPoint waits for the session's set-up. For a session that has ended, the error is link.ErrOver.
func OpenForkPoint(ctx context.Context, c *call.Call, session *runs.Run) (*ForkPoint, error) {
	node, err := nodeOf(ctx, c, session)
	if err != nil {
		return nil, err
	}
	attach := &protocol.Attach{Run: session.ID, Exchange: protocol.ForkPoint}
	conn, reply, err := c.Dialer.For(node).Dial(ctx, protocol.Request{Attach: attach}, nil)
	if err != nil {
		return nil, explainLoss(err, session)
	}
	if reply.ForkPoint != "" {
		return &ForkPoint{Node: node, Origin: protocol.Origin{Run: session.ID, Point: reply.ForkPoint}, conn: conn}, nil
	}
	conn.Close()
	if reply.Over || reply.NotStarted {
		return nil, link.ErrOver
	}
	return nil, fault.New(fault.Usage, "%s was started by an earlier ferry, which cannot copy it; nothing was made", session.Title()).
		WithHint("a session that is started now can be forked")
}

// Close lets the node delete the copy.
func (p *ForkPoint) Close() { p.conn.Close() }
