package trip

import (
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/toolchain"
)

// warm tells the node, which has made offers, what may flow into the run and out of it.
func (t traveller) warm(offers []protocol.Offer) protocol.Warm {
	s := t.spec
	warm := protocol.Warm{
		Rights:        s.Exposure(),
		Attempt:       t.run.Attempt > 0,
		Visit:         t.run.Visit,
		BuildsNothing: s.Tools.Setup == "" && s.Options.Check == "" && toolchain.BuildsNothing(s.Options.Command),
	}
	if len(offers) > 0 {
		warm.Kept, warm.Disowned = t.call.Home.Answer(offers[0].Inquiry)
	}
	return warm
}
