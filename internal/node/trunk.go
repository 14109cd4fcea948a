//go:build linux

package node

import (
	"io"
	"sync"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// serveTrunk takes over home's stream, and serves an Attach on each stream that home opens within it.
func serveTrunk(dir string, home *wire.Channel) error {
	if err := wire.Send(home, protocol.Reply{Trunk: true}); err != nil {
		return err
	}
	trunk := wire.Server(stdio{}, false)
	// Home's last messages must still reach the supervisors after home has gone.
	var relaying sync.WaitGroup
	defer relaying.Wait()
	for {
		stream, err := trunk.AcceptBare()
		if err != nil {
			return nil //nolint:nilerr // this is how a trunk ends
		}
		relaying.Go(func() { serveOnTrunk(dir, stream) })
	}
}

func serveOnTrunk(dir string, stream io.ReadWriteCloser) {
	defer stream.Close()
	home := wire.NewChannel(stream, false)
	request, err := wire.Receive[protocol.Request](home, protocol.MaxList)
	if err != nil || request.Attach == nil {
		return
	}
	if err := attach(dir, request, stream); err != nil {
		_ = wire.Send(home, protocol.Reply{Fault: fault.From(err, fault.Transfer)}) // if home has gone, there is nobody to tell
	}
}
