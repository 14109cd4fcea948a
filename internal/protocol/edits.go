package protocol

import (
	"errors"
	"fmt"
	"io"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// A large file that has changed travels as an edit of an earlier version. Both ends know the list of edits, and then:
//
//	bulk     → a stream for each edit, which the sender aborts if it cannot make it
//	         ← editsTaken
//
// The others then travel whole. So a base that is missing or damaged at either end costs only time.

// MaxEdits is how many edits one tree may have in one exchange.
const MaxEdits = 500

// Similar names earlier versions of a large blob, best first. A node that has one may ask for an edit of that.
type Similar struct {
	ID    object.ID
	Size  int64
	Bases []object.ID
}

// editsTaken says for each edit whether the receiver has stored it.
type editsTaken struct{ Taken []bool }

// IsLarge reports whether a version is a file that is worth an edit.
func IsLarge(v tree.Version) bool { return v.Mode.IsFile() && v.Size >= object.Large }

// EditOf returns the edit that a change is, if both of its sides are large.
func EditOf(c tree.Change) (edit object.Edit, ok bool) {
	return object.Edit{ID: c.New.ID, Base: c.Old.ID, Size: c.New.Size}, IsLarge(c.Old) && IsLarge(c.New) && c.Old.ID != c.New.ID
}

// EditsOf returns the edits among changes, up to MaxEdits.
func EditsOf(changes []tree.Change) (edits []object.Edit) {
	for _, c := range changes {
		if edit, ok := EditOf(c); ok && len(edits) < MaxEdits {
			edits = append(edits, edit)
		}
	}
	return edits
}

// SendEdits sends edits of what objects has, and returns the blobs that the receiver now has.
func SendEdits(bulk *wire.Channel, edits []object.Edit, objects object.Holder) (taken map[object.ID]bool, err error) {
	if len(edits) == 0 {
		return nil, nil
	}
	for _, edit := range edits {
		err := bulk.SendStream(func(w io.Writer) error { return object.WriteEdit(w, edit, objects) })
		if errors.Is(err, wire.ErrLost) {
			return nil, err
		}
	}
	answer, err := wire.Receive[editsTaken](bulk, MaxSmall)
	if err != nil {
		return nil, err
	}
	if len(answer.Taken) != len(edits) {
		return nil, fmt.Errorf("%w: the answer is for other edits", wire.ErrProtocol)
	}
	return answer.blobs(edits), nil
}

// ReceiveEdits stores the edits that it can, and returns their blobs. The caller has checked that the sender may read each Base.
func ReceiveEdits(bulk *wire.Channel, edits []object.Edit, into *object.Store, bases object.Holder) (map[object.ID]bool, error) {
	if len(edits) == 0 {
		return nil, nil
	}
	var answer editsTaken
	for _, edit := range edits {
		steps := &io.LimitedReader{R: bulk.ReceiveStream(), N: edit.Size}
		answer.Taken = append(answer.Taken, into.ReceiveEdit(edit, steps, bases) == nil)
		if _, err := io.Copy(io.Discard, steps); err != nil && !errors.Is(err, wire.ErrAborted) {
			return nil, err
		}
		if steps.N == 0 {
			return nil, fmt.Errorf("%w: an edit is as large as its file", wire.ErrProtocol)
		}
	}
	return answer.blobs(edits), wire.Send(bulk, answer)
}

func (e editsTaken) blobs(edits []object.Edit) map[object.ID]bool {
	blobs := map[object.ID]bool{}
	for i, edit := range edits {
		if e.Taken[i] {
			blobs[edit.ID] = true
		}
	}
	return blobs
}
