package follow

import (
	"context"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/transport"
)

// DialWatch opens a protocol.Watch of a live run, and waits for its set-up. If the run has ended, the error is link.ErrOver.
func DialWatch(ctx context.Context, c *call.Call, run *runs.Run) (*transport.RunConn, error) {
	node, err := nodeOf(ctx, c, run)
	if err != nil {
		return nil, err
	}
	attach := protocol.Attach{Run: run.ID, Exchange: protocol.Watch}
	conn, reply, err := c.Dialer.For(node).Dial(ctx, protocol.Request{Attach: &attach}, nil)
	switch {
	case isFinal(err):
		return nil, link.ErrOver
	case err != nil:
		return nil, err
	case reply.Over || reply.NotStarted:
		conn.Close()
		return nil, link.ErrOver
	case !reply.Watching:
		conn.Close()
		return nil, fault.New(fault.Usage, "%s was started by an earlier ferry, which cannot be watched; nothing was changed", run.Title()).
			WithHint("move its edits with `ferry session pull` and `ferry session push`, or start it again")
	}
	return conn.OpenChannels()
}
