package ferry

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"reflect"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/wire"
)

// transfer sends the trip. Meanwhile it puts the run on record, and only when
// that is durable does it let the command start.
func (t *trip) transfer(ctx context.Context, bulk *wire.Channel, offers []protocol.Offer, proceed func() error) error {
	t.notify(Event{Phase: Sending})
	var recording errgroup.Group
	recording.Go(t.record)
	message := protocol.Trip{Command: t.command(), MaxResult: result.Limit(t.wishes.MaxSize), Check: t.Check}
	var shipment *source.Shipment
	if t.snapshot != nil {
		shipment = t.snapshot.Ship(offers[0])
		if message.Trees = []protocol.Tree{shipment.Tree}; reach.IsLocal(t.run.Node) {
			message.Hide = t.snapshot.Folders
		}
	}
	var err error
	for _, pack := range []func(context.Context, *protocol.Trip) error{t.packAgent, t.packNetwork, t.packTools} {
		if err == nil {
			err = pack(ctx, &message)
		}
	}
	if err == nil {
		err = wire.Send(bulk, message)
	}
	if err == nil && shipment != nil {
		err = shipment.SendPacks(ctx, bulk)
	}
	if err := cmp.Or(recording.Wait(), err); err != nil {
		return err
	}
	if err := proceed(); err != nil {
		return err
	}
	need, err := wire.Receive[protocol.Need](bulk, protocol.MaxList)
	if err != nil || shipment == nil {
		return err
	}
	if len(need.Objects) != len(message.Trees) {
		return fmt.Errorf("%w: the node's answer does not match the trip", wire.ErrProtocol)
	}
	return shipment.SendNeeded(bulk, need.Objects[0])
}

func (t *trip) record() error {
	if t.snapshot != nil {
		if err := t.snapshot.Keep(); err != nil {
			return err
		}
	}
	t.run.State = runs.Running
	if err := t.home.Create(t.run); err != nil {
		t.run.State = ""
		return err
	}
	return nil
}

func (t *trip) command() protocol.Command {
	command := protocol.Command{
		Args: t.Command, Env: environment(passedOn, t.Env), Dir: protocol.WorkspaceDir, Timeout: t.Timeout,
		NoInput: t.Stdin == nil || t.Detach, OneOutput: sameWriter(t.Stdout, t.Stderr) && !t.Detach,
	}
	if t.snapshot != nil {
		folder := t.checkout.Subfolder
		if !t.snapshot.Manifest.Find(folder).Exists() {
			folder = ""
		}
		command.Env = append(t.snapshot.GitEnv(), command.Env...)
		command.Dir = path.Join(command.Dir, t.snapshot.Name, folder)
	}
	if terminal := t.Terminal; terminal != nil {
		command.Terminal = [3]bool{true, true, !terminal.PipeStderr}
		command.Size = protocol.Size{Rows: cmp.Or(terminal.Size.Rows, 24), Cols: cmp.Or(terminal.Size.Cols, 80)}
	}
	return command
}

func sameWriter(a, b io.Writer) bool {
	return a != nil && b != nil && reflect.ValueOf(a).Comparable() && a == b
}
