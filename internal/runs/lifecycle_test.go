package runs

import (
	"reflect"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/fault"
)

func TestLifeCycle(t *testing.T) {
	at := time.Unix(1, 0)
	cause := fault.New(fault.Held, "a conflict")
	later := fault.New(fault.Transfer, "cut off")
	running := Status{State: Running}
	missing := Status{State: Failed, Ended: at, Error: cause, Missing: true}
	due := Status{State: Held, LandingDue: true, Intent: Landed}
	held := Status{State: Held}
	refused := Status{State: Held, Error: cause}
	landed := Status{State: Landed}
	undone := Status{State: Undone}
	for _, c := range []struct {
		name  string
		from  Status
		event Event
		want  Status
	}{
		{"a run is sent", Status{}, Sent{}, running},
		{"it is sent to another node", running, Sent{}, running},
		{"its record cannot be stored", running, NotRecorded{}, Status{}},
		{"it never starts", running, NotStarted{Cause: cause, At: at}, Status{State: Failed, Ended: at, Error: cause}},
		{"its node has no trace of it", running, NotStarted{Cause: cause, At: at, Unsure: true}, missing},
		{"a missing run's node is gone", missing, Lost{Cause: later, At: at}, Status{State: Failed, Ended: at, Error: later}},
		{"a missing run turns up", missing, Found{}, running},
		{"an empty result", running, Received{At: at}, Status{State: Unchanged, Ended: at, Collected: true}},
		{
			"a result with work, even of a missing run", missing, Received{HasWork: true, At: at},
			Status{State: Held, Ended: at, Collected: true, LandingDue: true, Intent: Landed},
		},
		{"--hold", due, PutOnHold{}, held},
		{"a result that is held for a reason", due, PutOnHold{Reason: cause}, refused},

		{"the first landing has nothing new to save", due, LandingBegun{}, due},
		{"a later landing", held, LandingBegun{Standing: 2}, Status{State: Held, Intent: Landed, LandedBefore: 2}},
		{"a part promises nothing", due, LandingBegun{Partial: true}, Status{State: Held, LandingDue: true}},
		{"all lands", due, LandingEnded{Whole: true, Standing: 3}, landed},
		{"a conflict", due, LandingEnded{Failure: cause, Unnamed: true}, refused},
		{"a bare apply clears the error", refused, LandingEnded{Whole: true, Unnamed: true}, Status{State: Landed, AppliedUnnamed: true}},
		{"a part lands", held, LandingEnded{Partial: true, Standing: 1}, held},
		{"a part lands after an undo", undone, LandingEnded{Partial: true, Standing: 1}, held},
		{"one tree of two lands after an undo", undone, LandingEnded{Standing: 1, Failure: cause}, refused},
		{"nothing lands after an undo", undone, LandingEnded{Failure: cause}, Status{State: Undone, Error: cause}},
		{"a second try fails", landed, LandingEnded{Standing: 3, Failure: cause}, landed},
		{
			"what is on a branch cannot land", Status{State: Landed, Branch: "b"}, LandingEnded{Failure: cause},
			Status{State: Landed, Branch: "b", Error: cause},
		},
		{"a branch", refused, Branched{Name: "b", Unnamed: true}, Status{State: Landed, Branch: "b", AppliedUnnamed: true}},

		{"an undo begins", landed, UndoBegun{Standing: 3}, Status{State: Landed, Intent: Undone, LandedBefore: 3}},
		{"an undo of a part begins", held, UndoBegun{Standing: 1}, Status{State: Held, Intent: Undone, LandedBefore: 1, WasHeld: true}},
		{"all is taken back", Status{State: Held, Intent: Undone, LandingDue: true, Error: cause}, UndoEnded{}, undone},
		{"an undo meets a conflict", Status{State: Landed, Intent: Undone}, UndoEnded{Standing: 3}, landed},

		{"a killed landing", due, Recovered{}, landed},
		{"a killed landing with commits is still due", due, Recovered{HasCommits: true}, Status{State: Held, LandingDue: true}},
		{"the same after an undo", Status{State: Undone, Intent: Landed}, Recovered{HasCommits: true}, held},
		{"a killed undo", Status{State: Landed, Intent: Undone, Error: cause}, Recovered{HasCommits: true}, undone},

		{"a command with no exit code", landed, CutShort{later}, Status{State: Landed, Error: later}},
		{"an earlier error comes first", refused, CutShort{later}, refused},
		{"a damaged record", Status{}, Unreadable{cause}, Status{State: Failed, Error: cause}},
	} {
		if got, err := c.from.After(c.event); err != nil || got != c.want {
			t.Errorf("%s: got %+v (%v), want %+v", c.name, got, err, c.want)
		}
	}
}

func TestAnImpossibleEventChangesNothing(t *testing.T) {
	for _, c := range []struct {
		from  Record
		event Event
	}{
		{Record{State: Held, Collected: true}, Sent{}},
		{Record{State: Held, Collected: true}, Lost{}},
		{Record{State: Landed, Collected: true}, NotStarted{}},
		{Record{State: Landed, Collected: true}, Received{}},
		{Record{State: Landed, Collected: true}, Recovered{}},
		{Record{State: Unchanged, Collected: true}, LandingBegun{}},
		{Record{State: Running}, LandingEnded{Whole: true}},
		{Record{State: Running}, Found{}},
		{Record{State: Failed}, UndoBegun{}},
		{Record{}, Branched{Name: "b"}},
	} {
		record := c.from
		if err := record.Apply(c.event); err == nil || record.Status() != c.from.Status() {
			t.Errorf("%T in the state %q gave %+v (%v)", c.event, c.from.State, record.Status(), err)
		}
	}
}

func TestApplyKeepsEveryFieldOfAStatus(t *testing.T) {
	want := Record{
		State: Held, Ended: time.Unix(1, 0), Error: new(fault.Error), Collected: true, Missing: true, LandingDue: true,
		Intent: Landed, LandedBefore: 1, Branch: "b", WasHeld: true, AppliedUnnamed: true,
	}
	for field, value := range reflect.ValueOf(want.Status()).Fields() {
		if value.IsZero() {
			t.Errorf("Status leaves out %s, or this test does", field.Name)
		}
	}
	got := want
	if err := got.Apply(CutShort{}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
}
