package warm

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// drafted returns a shelf with the draft of the seed "one", and the workspace that it is of.
func drafted(t *testing.T) (Shelf, *Draft, string) {
	shelf := ShelfOf(t.TempDir())
	workspace := filepath.Join(store.Pools(shelf.storeDir), "pool", "donor")
	testbed.Write(t, workspace, map[string]string{"home/cache/file": "built"})
	draft, err := shelf.Begin(t.Context(), Seed{ID: "one", Folders: []Folder{{Path: "home/cache"}}}, Source{Dir: workspace})
	check(t, err)
	return shelf, draft, workspace
}

func TestASeedWhoseMakerWasKilledIsNeverUsed(t *testing.T) {
	shelf, draft, _ := drafted(t)
	if got := idsOf(shelf.Seeds()); !slices.Equal(got, ids{"one"}) {
		t.Errorf("while it is being made, the shelf has %q", got)
	}
	testbed.Write(t, shelf.LayerDir("half"), map[string]string{"file": "bui"})
	draft.release() // as a kill does
	if _, _, err := shelf.Open(t.Context(), "one"); !errors.Is(err, ErrGone) || len(shelf.Seeds()) > 0 {
		t.Errorf("it opens with %v, and the shelf has %q", err, idsOf(shelf.Seeds()))
	}
	check(t, shelf.Trim(nil))
	if left := shelf.Usage(); left > 0 {
		t.Errorf("%d bytes are left", left)
	}
}

func TestAWorkspaceThatIsDiscardedMeanwhileLeavesNoSeed(t *testing.T) {
	shelf, draft, workspace := drafted(t)
	check(t, os.Rename(workspace, workspace+state.TrashSuffix))
	if err := draft.Finish(t.Context()); !errors.Is(err, errDiscarded) || len(shelf.Seeds()) > 0 {
		t.Errorf("it ends with %v, and the shelf has %q", err, idsOf(shelf.Seeds()))
	}
}

func TestALayerStaysWhileItIsReadOrLainOver(t *testing.T) {
	shelf, draft, workspace := drafted(t)
	check(t, draft.Finish(t.Context()))
	seed, lock, err := shelf.Open(t.Context(), "one")
	check(t, err)
	trimmedLeaves := func(want bool, when string) {
		t.Helper()
		check(t, shelf.Trim(func(Seed) bool { return true }))
		if got := state.Exists(shelf.LayerDir(seed.Folders[0].Layer) + "/file"); got != want {
			t.Errorf("%s, the layer is there: %v", when, got)
		}
	}
	trimmedLeaves(true, "while its seed is open")
	check(t, Bases{"home/cache": {Layer: seed.Folders[0].Layer}}.Save(workspace))
	lock.Release()
	trimmedLeaves(true, "under a workspace")
	check(t, state.Discard(workspace))
	trimmedLeaves(false, "at last")
}
