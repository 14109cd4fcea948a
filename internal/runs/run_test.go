package runs

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/state"
)

func TestFindPrefersTheNewestRunOfThisCheckout(t *testing.T) {
	home, err := Open(t.Context(), t.TempDir()+"/state")
	if err != nil {
		t.Fatal(err)
	}
	for i, record := range []Record{
		{ID: "aa0000000001", Dir: "/here"}, {ID: "aa0000000002", Dir: "/here"}, {ID: "bb0000000003", Dir: "/there"},
	} {
		r := home.run(record.ID)
		r.Dir, r.Name, r.Started = record.Dir, "fix", time.Unix(int64(i), 0)
		if err := home.Create(r); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ ref, root, want string }{
		{"", "/here", "aa0000000002"}, {"fix", "/here", "aa0000000002"},
		{"fix", "/elsewhere", "bb0000000003"}, {"b", "/here", "bb0000000003"},
		{"aa", "/here", ""}, {"last", "/elsewhere", ""}, {"../runs/aa0000000001", "/here", ""},
	} {
		if r, err := home.Find(c.ref, c.root); (err != nil) != (c.want == "") || err == nil && r.ID != c.want {
			t.Errorf("%q in %s: %+v (%v), want %q", c.ref, c.root, r, err, c.want)
		}
	}
	if err := os.Truncate(home.run("bb0000000003").Path("record"), 20); err != nil {
		t.Fatal(err)
	}
	if list := home.List(); len(list) != 3 || list[2].State != Failed {
		t.Errorf("with a damaged record, the list is %+v", list)
	}
}

func TestCollectRemovesWhatNeverGotOnRecord(t *testing.T) {
	home, err := Open(t.Context(), t.TempDir()+"/state")
	if err != nil {
		t.Fatal(err)
	}
	killed, dropped, yesterday := home.NewRun(), home.NewRun(), time.Now().Add(-24*time.Hour)
	err = errors.Join(os.MkdirAll(killed.ObjectsDir(0), 0o700), home.Create(dropped), dropped.Drop(),
		os.Chtimes(killed.dir, yesterday, yesterday), os.Chtimes(dropped.dir, yesterday, yesterday))
	if home.collectTombstones(home.Lister()); err != nil || state.Exists(killed.dir) || !state.Exists(dropped.dir) {
		t.Errorf("%v; left: %v", err, state.Names(home.Dir+"/runs"))
	}
}
