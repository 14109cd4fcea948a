package result

import (
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

func TestPromise5AnEditReadsOnlyTheFileThatWasSent(t *testing.T) {
	large := func(name string) tree.Version {
		return tree.Version{Mode: object.File, ID: object.SHA1.Sum(object.Blob, []byte(name)), Size: object.Large}
	}
	sent, made, added, withheld := large("sent"), large("made"), large("added"), large("withheld")
	changes := []tree.Change{{Path: "added", New: added}, {Path: "edited", Old: sent, New: made}}
	sound := object.Edit{ID: made.ID, Base: sent.ID, Size: made.Size}
	if err := checkEdits([]object.Edit{sound}, changes); err != nil {
		t.Error(err)
	}
	for name, edits := range map[string][]object.Edit{
		"of a withheld blob":     {{ID: made.ID, Base: withheld.ID, Size: made.Size}},
		"of another path's file": {{ID: added.ID, Base: sent.ID, Size: added.Size}},
		"that is no change":      {{ID: withheld.ID, Base: sent.ID, Size: withheld.Size}},
		"of another size":        {{ID: made.ID, Base: sent.ID, Size: 1 << 50}},
		"that comes twice":       {sound, sound},
	} {
		if checkEdits(edits, changes) == nil {
			t.Errorf("an edit %s was accepted", name)
		}
	}
}
