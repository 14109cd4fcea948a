package source

import (
	"context"
	"fmt"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// Shipments are the snapshots of all of a run's trees, on their way to one node.
type Shipments []*Shipment

// ShipAll takes one offer for each snapshot.
func ShipAll(snapshots []*Snapshot, offers []protocol.Offer) (all Shipments) {
	for i, snapshot := range snapshots {
		all = append(all, snapshot.Ship(offers[i]))
	}
	return all
}

// Trees describes the shipments for the message that goes before them.
func (all Shipments) Trees() (trees []protocol.Tree) {
	for _, shipment := range all {
		trees = append(trees, shipment.Tree)
	}
	return trees
}

// SendPacks sends what the node is known to lack.
func (all Shipments) SendPacks(ctx context.Context, bulk *wire.Channel) error {
	for _, shipment := range all {
		if err := shipment.SendPacks(ctx, bulk); err != nil {
			return err
		}
	}
	return nil
}

// SendNeeded waits for the node to say what it still lacks, and sends that.
func (all Shipments) SendNeeded(ctx context.Context, bulk *wire.Channel) error {
	need, err := all.receiveNeed(bulk)
	if err != nil {
		return err
	}
	if len(need.Objects) != len(all) {
		return fmt.Errorf("%w: the node's answer does not match the trip", wire.ErrProtocol)
	}
	for i, shipment := range all {
		var wished []object.ID
		if i < len(need.Wished) {
			wished = need.Wished[i]
		}
		if err := shipment.SendNeeded(ctx, bulk, need.Objects[i], wished); err != nil {
			return err
		}
	}
	return nil
}
