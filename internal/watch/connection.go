package watch

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/ferry/ferry/internal/dirwatch"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// A connection is home's end of a protocol.Watch.
type connection struct {
	*transport.RunConn
	// hints rings when the node has news, and stale says that it has not been asked since.
	hints dirwatch.Bell
	stale bool
	// begun says that the node has been told the base.
	begun  bool
	ending atomic.Bool
}

func newConnection(conn *transport.RunConn) *connection {
	c := &connection{RunConn: conn, hints: dirwatch.NewBell()}
	go func() {
		for {
			hint, err := wire.Receive[protocol.WatchHint](conn.Control, protocol.MaxSmall)
			if err != nil {
				return
			}
			c.ending.CompareAndSwap(false, hint.Ending)
			c.hints.Ring()
		}
	}()
	return c
}

// isEnding reports whether the sandbox has ended, and the node only waits for a last look.
func (c *connection) isEnding() bool { return c.ending.Load() }

func (c *connection) ask(request protocol.WatchRequest) (protocol.WatchReply, error) {
	if err := wire.Send(c.Bulk, request); err != nil {
		return protocol.WatchReply{}, err
	}
	return c.reply()
}

func (c *connection) reply() (protocol.WatchReply, error) {
	reply, err := wire.Receive[protocol.WatchReply](c.Bulk, protocol.MaxList)
	if err == nil && reply.Failure != "" {
		err = fault.New(fault.Transfer, "the node cannot go on with the watch: %.2000s; no edit is lost on either side", reply.Failure).
			WithHint("mend the cause there, and watch again")
	}
	return reply, err
}

// write sends changes with their content, which sources has for each tree, and returns the node's answer.
func (c *connection) write(request *protocol.WatchWrite, sources []object.Source) (protocol.WatchReply, error) {
	if err := wire.Send(c.Bulk, protocol.WatchRequest{Write: request}); err != nil {
		return protocol.WatchReply{}, err
	}
	for i, changes := range request.Trees {
		taken, err := protocol.SendEdits(c.Bulk, protocol.EditsOf(changes), object.Sources{sources[i]})
		if err != nil {
			return protocol.WatchReply{}, c.whyCut(err)
		}
		for _, change := range changes {
			if !change.New.Mode.IsBlob() || protocol.IsLarge(change.New) && taken[change.New.ID] {
				continue
			}
			if err := c.Bulk.SendStream(func(out io.Writer) error { return copyBlob(out, sources[i], change.New.ID) }); err != nil {
				return protocol.WatchReply{}, c.whyCut(err)
			}
		}
	}
	return c.reply()
}

// whyCut prefers the node's own reason for hanging up.
func (c *connection) whyCut(err error) error {
	if !errors.Is(err, wire.ErrLost) {
		return err
	}
	if _, said := c.reply(); said != nil {
		return said
	}
	return err
}

func copyBlob(out io.Writer, source object.Source, id object.ID) error {
	content, err := source.Open(id)
	if err != nil {
		return err
	}
	defer content.Close()
	return content.CopyTo(out)
}

// receive reads one tree's part of the answer to a Look. It checks the changes, which lead from known, and stores their content in inbox.
// base has the rest of known's content.
func (c *connection) receive(known tree.Manifest, inbox *object.Store, base object.Source, limit int64) ([]tree.Change, error) {
	encoded, err := c.Bulk.ReceiveBytes(protocol.MaxList)
	if err != nil {
		return nil, err
	}
	changes, err := result.ChangesFrom(encoded, known, inbox.Hash(), limit)
	if err != nil {
		return nil, err
	}
	taken, err := protocol.ReceiveEdits(c.Bulk, protocol.EditsOf(tree.NewContent(changes)), inbox, object.Sources{inbox, base})
	if err != nil {
		return nil, err
	}
	batch := inbox.NewBatch()
	defer batch.Discard()
	aborted := map[object.ID]bool{}
	for _, change := range tree.NewContent(changes) {
		if taken[change.New.ID] {
			continue
		}
		content := io.LimitReader(c.Bulk.ReceiveStream(), change.New.Size+1)
		addErr := batch.Add(change.New.ID, object.Blob, change.New.Size, content)
		_, err := io.Copy(io.Discard, content)
		switch {
		case errors.Is(err, wire.ErrAborted):
			aborted[change.New.ID] = true
		case err != nil:
			return nil, err
		case addErr != nil:
			return nil, fmt.Errorf("storing %q: %w", change.Path, addErr)
		}
	}
	if err := batch.Commit(); err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(c tree.Change) bool { return aborted[c.New.ID] })
	return changes, result.CheckContent(changes, inbox)
}
