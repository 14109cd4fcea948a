package protocol

// A fork of a session takes two steps. Home attaches to the session with the Exchange ForkPoint, and the Reply names a
// copy of the workspace that lasts until home hangs up. Home then sends a Start with an Origin for each fork, and no Trip. The
// fork's supervisor asks the session's for that, with the Exchange ForkTrip, so keys and variables are never stored.

// The exchanges of a fork. ForkTrip has the Origin's Point as its Job's ID.
const (
	ForkPoint Exchange = "fork"
	ForkTrip  Exchange = "fork-trip"
)

// An Origin names what a fork starts from.
type Origin struct {
	Run string
	// Point is Reply.ForkPoint.
	Point string
}

// A Batch names the attempts of one call. Those of them that come to one node run their set-up once.
type Batch struct {
	// ID is empty for a run that shares no set-up.
	ID   string
	Size int
}
