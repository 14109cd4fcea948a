package runs

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// A Lister lists the runs again and again. It reads only the records that have changed since the last time, and
// returns the same *Run for the others. One whose record is damaged is listed as failed. It is for one goroutine.
type Lister struct {
	home *Home
	// known has the records of this listing, and before those of the last.
	known, before map[string]onFile
	// wary reads the record of a run that is not past every time, since two saves in one tick of the clock can look like one.
	wary bool
}

// onFile is a run, with the status of the file that its record was read from.
type onFile struct {
	run  *Run
	file os.FileInfo
}

// Lister returns a Lister that has read nothing yet.
func (h *Home) Lister() *Lister { return &Lister{home: h} }

// begin starts a listing, and returns the names of the runs' folders in any order.
func (l *Lister) begin() []string {
	l.before = l.known
	l.known = map[string]onFile{}
	folder, err := os.Open(filepath.Join(l.home.Dir, "runs"))
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(-1) // what cannot be read counts as empty
	return names
}

// read returns false if there is no such run on record.
func (l *Lister) read(id string) (onFile, bool) {
	if found, ok := l.known[id]; ok {
		return found, true
	}
	r := l.home.run(id)
	file, err := os.Lstat(r.Path("record"))
	if !state.IsKey(id) || err != nil {
		return onFile{}, false
	}
	last, ok := l.before[id]
	if ok && os.SameFile(last.file, file) && last.file.ModTime().Equal(file.ModTime()) && (!l.wary || last.run.isPast()) {
		r = last.run
	} else if err := r.load(); err != nil {
		r.damaged = true
		_ = r.Apply(Unreadable{fault.From(err, fault.Transfer)}) // it is allowed in every state
	}
	l.known[id] = onFile{r, file}
	return l.known[id], true
}

// All returns every run, newest first. It goes by the records alone.
func (l *Lister) All() (list []*Run) {
	for _, id := range l.begin() {
		if found, ok := l.read(id); ok {
			list = append(list, found.run)
		}
	}
	return newestFirst(list)
}

func newestFirst(list []*Run) []*Run {
	slices.SortFunc(list, func(a, b *Run) int { return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(a.ID, b.ID)) })
	return list
}

// Catalog reads the records that the index lacks, and adds to the index if that is worth a write.
// The Catalog is good until the Lister's next listing.
func (l *Lister) Catalog() *Catalog { return l.catalog(indexLife) }

func (l *Lister) catalog(life time.Duration) *Catalog {
	// A listing shows this many of the latest runs, so it reads their records anyway.
	const worthWriting = 10
	reading := make(chan index, 1)
	go func() { reading <- readIndex(l.home.Dir) }()
	names := l.begin()
	stored := <-reading
	isDue := time.Since(stored.Checked).Abs() >= life
	place := make(map[string]int, len(stored.Runs))
	for i, s := range stored.Runs {
		place[s.ID] = i
	}
	c := &Catalog{lister: l, indexed: make([]Summary, 0, len(stored.Runs))}
	var past []onFile
	var added []Summary
	for _, id := range names {
		if i, ok := place[id]; ok && (!isDue || l.home.isCurrent(stored.Runs[i])) {
			c.indexed = append(c.indexed, stored.Runs[i])
		} else if found, ok := l.read(id); ok {
			c.others = append(c.others, found)
			if found.run.isPast() {
				past = append(past, found)
			}
		} else if state.Exists(l.home.run(id).Path("dropped")) {
			added = append(added, Summary{ID: id, Dropped: true})
		}
	}
	if len(past)+len(added) >= worthWriting || isDue && len(stored.Runs) > 0 {
		for _, found := range past {
			added = append(added, found.summary())
		}
		if isDue {
			stored.Checked = time.Now()
		}
		l.home.writeIndex(index{Checked: stored.Checked, Runs: c.indexed}, added)
	}
	c.indexed = slices.DeleteFunc(c.indexed, func(s Summary) bool { return s.Dropped })
	return c
}
