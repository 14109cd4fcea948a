package runs

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/state"
)

// agedHome has count landed runs of the checkout /a, which it returns oldest first, and an index of them.
func agedHome(t *testing.T, count int) (home *Home, past []*Run) {
	home = &Home{Dir: t.TempDir()}
	for n := range count {
		past = append(past, addRun(t, home, n, Landed))
	}
	home.Catalog()
	return home, past
}

func addRun(t *testing.T, home *Home, minute int, state State) *Run {
	at := time.Unix(1e9, 0).Add(time.Duration(minute) * time.Minute)
	r := home.Adopt(Record{Dir: "/a", State: state, Started: at, Ended: at, LandedAt: at})
	r.Name = "name-" + r.ID
	putRecord(t, r)
	return r
}

// putRecord writes a record as an earlier ferry would, which knows of no index.
func putRecord(t *testing.T, r *Run) {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := state.Save(r.Path("record"), &r.Record, state.Disposable); err != nil {
		t.Fatal(err)
	}
}

func hold(t *testing.T, r *Run) {
	record := Record{ID: r.ID, Dir: r.Dir, State: Held}
	putRecord(t, &Run{Record: record, dir: r.dir})
	// Two writes may fall in one tick of the file system's clock.
	later := time.Now().Add(time.Minute)
	if err := os.Chtimes(r.Path("record"), later, later); err != nil {
		t.Fatal(err)
	}
}

func idsOf(list ...*Run) (ids []string) {
	for _, r := range list {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestPromise6AListingReadsOnlyTheRecordsThatItShows(t *testing.T) {
	home, past := agedHome(t, 60)
	live, held := addRun(t, home, -1, Running), addRun(t, home, -2, Held)
	lister := home.Lister()
	catalog := lister.Catalog()
	want := idsOf(past[59], past[58], past[57], live, held)
	if got := idsOf(catalog.Recent("/a", 3, nil)...); !slices.Equal(got, want) || catalog.Count() != 62 || len(lister.known) != 5 {
		t.Errorf("of %d runs it lists %v after reading %d records, want %v", catalog.Count(), got, len(lister.known), want)
	}
	if of := home.Of("/a"); len(of) > 8 || LastLanding(of).ID != past[59].ID || NewestHeld(of, true).ID != held.ID {
		t.Errorf("a verb that names no run chooses among %v", idsOf(of...))
	}
	for _, ref := range []string{past[7].Name, past[7].ID[:11]} {
		if found, err := home.Find(ref, "/b"); err != nil || found.ID != past[7].ID {
			t.Errorf("%q finds %v, %v", ref, found, err)
		}
	}
}

func TestPromise4TheIndexHidesNoHeldRun(t *testing.T) {
	lock := func(t *testing.T, r *Run) *state.Lock {
		lock, err := r.Lock(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return lock
	}
	for name, becomeHeld := range map[string]func(*testing.T, *Home, *Run){
		"under its lock": func(t *testing.T, _ *Home, r *Run) {
			defer lock(t, r).Release()
			hold(t, r)
		},
		"while a listing rebuilds the index": func(t *testing.T, home *Home, r *Run) {
			defer lock(t, r).Release()
			_ = os.RemoveAll(indexDir(home.Dir))
			home.Catalog()
			hold(t, r)
		},
		"between a listing's read and its write": func(t *testing.T, home *Home, r *Run) {
			read := readIndex(home.Dir)
			found, _ := (&Lister{home: home, known: map[string]onFile{}}).read(r.ID)
			held := lock(t, r)
			hold(t, r)
			held.Release()
			home.writeIndex(read, []Summary{found.summary()})
		},
		"with a damaged index": func(t *testing.T, home *Home, r *Run) {
			_ = os.Truncate(indexFile(home.Dir), 100)
			hold(t, r)
		},
		"by an earlier ferry, once the index is due for a check": func(t *testing.T, home *Home, r *Run) {
			hold(t, r)
			stored := readIndex(home.Dir)
			stored.Checked = stored.Checked.Add(-indexLife)
			_ = state.Save(indexFile(home.Dir), &stored, state.Disposable)
		},
	} {
		t.Run(name, func(t *testing.T) {
			home, past := agedHome(t, 15)
			if indexed := len(readIndex(home.Dir).Runs); indexed != 15 {
				t.Fatalf("the index has %d runs", indexed)
			}
			becomeHeld(t, home, past[0])
			for range 2 {
				catalog := home.Catalog()
				if open := idsOf(catalog.Open()...); !slices.Equal(open, idsOf(past[0])) || catalog.Count() != 15 {
					t.Errorf("of %d runs, %v are open", catalog.Count(), open)
				}
			}
			if indexed := len(readIndex(home.Dir).Runs); indexed != 14 {
				t.Errorf("afterwards the index has %d runs", indexed)
			}
		})
	}
}
