package runs

import (
	"cmp"
	"slices"
)

// A Catalog knows of every run, and reads the record of a past one only when that is asked for.
type Catalog struct {
	lister *Lister
	// indexed are past runs. others are the rest, among them all that are live, held, undone or damaged.
	indexed []Summary
	others  []onFile
}

// Catalog returns a Catalog of the runs as they are now.
func (h *Home) Catalog() *Catalog { return h.Lister().Catalog() }

// Count is the number of runs.
func (c *Catalog) Count() int { return len(c.indexed) + len(c.others) }

// Any reports whether a run matches. match may rely on a Summary's ID, Name, Dir, Started, Ended and Saved.
func (c *Catalog) Any(match func(Summary) bool) bool {
	return slices.ContainsFunc(c.indexed, match) || slices.ContainsFunc(c.others, func(l onFile) bool { return match(l.outline()) })
}

// Where returns the runs that match, newest first. match is as for Any.
func (c *Catalog) Where(match func(Summary) bool) (list []*Run) {
	for _, found := range c.others {
		if match(found.outline()) {
			list = append(list, found.run)
		}
	}
	for _, s := range c.indexed {
		if match(s) {
			list = c.add(list, s)
		}
	}
	return newestFirst(list)
}

// Newest returns the first of what Where would, or nil. It reads only that one's record.
func (c *Catalog) Newest(match func(Summary) bool) *Run {
	var list []*Run
	past := slices.DeleteFunc(slices.Clone(c.indexed), func(s Summary) bool { return !match(s) })
	slices.SortFunc(past, func(a, b Summary) int { return cmp.Compare(b.Started, a.Started) })
	for i := 0; i < len(past) && len(list) == 0; i++ {
		list = c.add(list, past[i])
	}
	for _, found := range c.others {
		if match(found.outline()) {
			list = append(list, found.run)
		}
	}
	if len(list) == 0 {
		return nil
	}
	return newestFirst(list)[0]
}

func (c *Catalog) add(list []*Run, s Summary) []*Run {
	l := c.lister
	// While the index has the same entry, the record has not changed.
	if last, ok := l.before[s.ID]; ok && last.file.ModTime().UnixNano() == s.Saved {
		l.known[s.ID] = last
	}
	if found, ok := l.read(s.ID); ok {
		return append(list, found.run)
	}
	return list
}

// Open returns the runs that are not past, newest first: those that are live, held, undone or damaged.
func (c *Catalog) Open() (list []*Run) {
	for _, found := range c.others {
		if !found.run.isPast() {
			list = append(list, found.run)
		}
	}
	return newestFirst(list)
}

// Recent returns, newest first, the Open runs, and of the past runs at least those that also asks for and the count that
// have ended last in the checkout at root. For "" that is in any checkout. also may be nil.
func (c *Catalog) Recent(root string, count int, also func(Summary) bool) []*Run {
	past := slices.Clone(c.indexed)
	chosen := map[string]bool{}
	for _, found := range c.others {
		chosen[found.run.ID] = true
		if found.run.isPast() {
			past = append(past, found.outline())
		}
	}
	past = slices.DeleteFunc(past, func(s Summary) bool { return root != "" && s.Dir != root })
	for _, s := range latestOf(past, count, func(s Summary) int64 { return s.Ended }) {
		chosen[s.ID] = true
	}
	return c.Where(func(s Summary) bool { return chosen[s.ID] || also != nil && also(s) })
}

// latestOf returns the count summaries with the latest time, latest first. It passes over those whose time is zero.
func latestOf(all []Summary, count int, timeOf func(Summary) int64) (latest []Summary) {
	for _, s := range all {
		at := timeOf(s)
		if at == 0 || len(latest) == count && (count == 0 || at <= timeOf(latest[count-1])) {
			continue
		}
		i, _ := slices.BinarySearchFunc(latest, at, func(s Summary, at int64) int { return cmp.Compare(at, timeOf(s)) })
		latest = slices.Insert(latest, i, s)
		latest = latest[:min(len(latest), count)]
	}
	return latest
}

// Of returns, newest first, those runs of the checkout at root that a verb which names none may mean: all that are
// Open, and the past ones that were the last to end, to be saved, to land, to leave changes standing, and to leave work out.
func (h *Home) Of(root string) []*Run {
	c := h.Catalog()
	own := slices.DeleteFunc(slices.Clone(c.indexed), func(s Summary) bool { return s.Dir != root })
	onlyIf := func(holds bool, at int64) int64 {
		if !holds {
			return 0
		}
		return at
	}
	chosen := map[string]bool{}
	for _, timeOf := range []func(Summary) int64{
		func(s Summary) int64 { return s.Ended },
		func(s Summary) int64 { return s.Saved },
		func(s Summary) int64 { return s.Landed },
		func(s Summary) int64 { return onlyIf(s.Stands, s.Landed) },
		func(s Summary) int64 { return onlyIf(s.LeftOut, s.Ended) },
	} {
		for _, s := range latestOf(own, 2, timeOf) { // the caller may set one aside
			chosen[s.ID] = true
		}
	}
	for _, found := range c.others {
		chosen[found.run.ID] = true
	}
	return c.Where(func(s Summary) bool { return s.Dir == root && chosen[s.ID] })
}
