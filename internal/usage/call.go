package usage

import (
	"slices"

	"github.com/ferry/ferry/internal/protocol"
)

// A call is one request to a model, and its answer.
type call struct {
	meter   *Meter
	request request
	answer  answer
	// isTurn says that the meter takes the call for a part of the conversation.
	isTurn bool
	// booked is what the meter has of the answer, and toldOfTool whether it knows of a tool call.
	booked     []protocol.ModelUsage
	toldOfTool bool
}

// book tells the meter what is new in the answer.
func (c *call) book() {
	if used := c.answer.usage(c.request.model); !slices.Equal(used, c.booked) {
		c.meter.rebook(c.booked, used)
		c.booked = used
	}
	// An agent may start on a tool before the answer has ended.
	if c.isTurn && c.answer.callsTool && !c.toldOfTool {
		c.toldOfTool = true
		c.meter.advance(CalledTool, false)
	}
}

// An ending is how a call has ended.
type ending int

const (
	// refused is for a request that was not sent, or that the server did not take. It has used no tokens.
	refused ending = iota
	// abandoned is for a request that was given up before an answer began.
	abandoned
	cutShort
	whole
)

// end settles the call's figures, and takes it out of flight.
func (c *call) end(how ending) {
	c.book()
	step := BrokeOff
	switch {
	case how == refused:
	case how == abandoned:
		c.meter.noteCutShort(true)
	case how == cutShort:
		c.meter.noteCutShort(c.answer.reported)
	case c.answer.callsTool:
		step = CalledTool
	default:
		step = Answered
	}
	if how == whole && len(c.booked) == 0 && !c.request.warmsUp {
		c.meter.Unread()
	}
	if c.isTurn {
		c.meter.advance(step, true)
	}
}
