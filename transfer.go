package ferry

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/object"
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
	t.notify(Event{Phase: Sending, Node: t.run.Node.Name})
	message := protocol.Trip{Command: t.command(), MaxResult: result.Limit(t.wishes.MaxSize), Check: t.Check, Layout: t.layout.Layout, Idle: t.run.Session.Idle}
	if t.run.IsSession() {
		t.run.Session.Workdir = message.Command.Dir
	}
	var recording errgroup.Group
	recording.Go(t.record)
	var shipments shipments
	shipments, message.Trees = ship(t.snapshots, offers)
	for i, snapshot := range t.snapshots {
		if message.Trees[i].Dest = t.parts[i].origin.Dest; reach.IsLocal(t.run.Node) {
			message.Hide = append(message.Hide, snapshot.Folders...)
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
	if err == nil {
		err = shipments.sendPacks(ctx, bulk)
	}
	if err := cmp.Or(recording.Wait(), err); err != nil {
		return err
	}
	if err := proceed(); err != nil {
		return err
	}
	return shipments.sendNeeded(ctx, bulk)
}

// shipments are snapshots on their way to one node.
type shipments []*source.Shipment

func ship(snapshots []*source.Snapshot, offers []protocol.Offer) (all shipments, trees []protocol.Tree) {
	for i, snapshot := range snapshots {
		shipment := snapshot.Ship(offers[i])
		all, trees = append(all, shipment), append(trees, shipment.Tree)
	}
	return all, trees
}

func (all shipments) sendPacks(ctx context.Context, bulk *wire.Channel) error {
	for _, shipment := range all {
		if err := shipment.SendPacks(ctx, bulk); err != nil {
			return err
		}
	}
	return nil
}

func (all shipments) sendNeeded(ctx context.Context, bulk *wire.Channel) error {
	need, err := wire.Receive[protocol.Need](bulk, protocol.MaxList)
	if err == nil && len(need.Objects) != len(all) {
		return fmt.Errorf("%w: the node's answer does not match the trip", wire.ErrProtocol)
	}
	for i, shipment := range all {
		var wished []object.ID
		if i < len(need.Wished) {
			wished = need.Wished[i]
		}
		if err == nil {
			err = shipment.SendNeeded(ctx, bulk, need.Objects[i], wished)
		}
	}
	return err
}

func (t *trip) record() error {
	if err := t.keep(); err != nil {
		return err
	}
	t.run.State, t.run.Trees, t.sent = runs.Running, slices.Clone(t.records), nil
	for _, snapshot := range t.snapshots {
		t.sent = append(t.sent, snapshot.Manifest)
	}
	if err := t.home.Create(t.run); err != nil {
		t.run.State = ""
		return err
	}
	return nil
}

func (t *trip) command() protocol.Command {
	command := t.describe(t.Detach)
	command.Args, command.Env, command.Dir, command.Timeout = t.Command, environment(passedOn, t.Env), protocol.WorkspaceDir, t.Timeout
	if t.run.Attempt > 0 {
		command.Env = append(command.Env, fmt.Sprint("FERRY_ATTEMPT=", t.run.Attempt))
	}
	if len(t.snapshots) > 0 {
		command.Env = append(t.snapshots[0].GitEnv(), command.Env...)
	}
	if t.snapshot != nil {
		folder := t.checkout.Subfolder
		if !t.snapshot.Manifest.Find(folder).Exists() {
			folder = ""
		}
		command.Dir = path.Join(command.Dir, t.snapshot.Name, folder)
	}
	return command
}

// describe returns a command that has these streams.
func (s Streams) describe(detached bool) protocol.Command {
	command := protocol.Command{NoInput: s.Stdin == nil || detached, OneOutput: sameWriter(s.Stdout, s.Stderr)}
	if terminal := s.Terminal; terminal != nil {
		command.Terminal = [3]bool{true, true, !terminal.PipeStderr}
		command.Size = protocol.Size{Rows: cmp.Or(terminal.Size.Rows, 24), Cols: cmp.Or(terminal.Size.Cols, 80)}
	}
	return command
}

func sameWriter(a, b io.Writer) bool {
	return a != nil && b != nil && reflect.ValueOf(a).Comparable() && a == b
}
