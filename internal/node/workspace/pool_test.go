package workspace

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/tree"
)

func TestPromise2ARunThatNeverStartsLeavesOnlyWhatCommandsMade(t *testing.T) {
	check := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	ref := protocol.StoreRef{Repository: state.Key("a"), Rules: state.Key("b"), Hash: object.SHA1}
	from, err := store.Open(t.Context(), t.TempDir(), ref)
	check(err)
	defer from.Close()
	batch := from.Blobs.NewBatch()
	id, err := batch.AddBlob(nil)
	check(err, batch.Commit())
	pool, owner := t.TempDir(), Owner{os.Geteuid(), os.Getegid()}
	fill := func(files tree.Manifest) (*Workspace, string) {
		t.Helper()
		w, err := Acquire(pool, Identity{owner, owner}, false, nil)
		check(err)
		w.Preload([]*store.Store{from})
		delta := protocol.Delta{Key: files.Key(), Patch: tree.Patch(files).Append(nil)}
		spec := protocol.Tree{Name: "tree", Excludes: []byte("*.db\n"), Files: delta}
		check(w.Begin([]protocol.Tree{spec}))
		added, err := w.AddTree(spec, from)
		check(err)
		check(added.Clear(t.Context()), added.Fill(t.Context()))
		return w, added.Path()
	}
	files := tree.Manifest{
		{Path: "file", Version: tree.Version{Mode: object.File, ID: id}},
		{Path: "included.db", Version: tree.Version{Mode: object.File, Flags: protocol.OneWay, ID: id}},
	}
	w, dir := fill(files[:1])
	testbed.Write(t, dir, map[string]string{"made.db": "", "venv/.gitignore": "*\n"})
	w.Forget()
	w, _ = fill(files)
	w.Forget()
	w, _ = fill(files[:1])
	defer w.Abandon()
	if got, want := slices.Sorted(slices.Values(state.Names(dir))), []string{"file", "made.db", "venv"}; !slices.Equal(got, want) {
		t.Errorf("the tree holds %q, want %q", got, want)
	}
}
