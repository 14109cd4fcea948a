package runs

import (
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// Other returns another run's folder, without reading its record.
func (h *Home) Other(id string) *Run { return h.run(id) }

// List returns the runs, newest first. One whose record is damaged is listed as failed.
func (h *Home) List() []*Run { return h.Lister().All() }

// LastID is the id of the run that was started last in the checkout at root,
// even if it has been dropped, or "".
func (h *Home) LastID(root string) string {
	id, _ := state.Read(h.Checkout(root).Path("last"))
	return id
}

// Find returns the run that ref names: an id, a name, a unique prefix of an id,
// or for "" and "last" the last run of the checkout at root.
func (h *Home) Find(ref, root string) (*Run, error) {
	last := ref == "" || ref == "last"
	id := ref
	if last {
		id = h.LastID(root)
	}
	if r := h.run(id); state.IsKey(id) && state.Exists(r.Path("record")) {
		return r, r.load()
	}
	all := h.Catalog()
	// A name may be used again: the newest in this checkout wins, then the newest.
	named := all.Newest(func(s Summary) bool { return s.Dir == root && (last || s.Name == ref) })
	if named == nil && !last {
		named = all.Newest(func(s Summary) bool { return s.Name == ref })
	}
	if named != nil {
		return named, nil
	}
	switch prefixed := all.Where(func(s Summary) bool { return !last && strings.HasPrefix(s.ID, ref) }); {
	case len(prefixed) == 1:
		return prefixed[0], nil
	case len(prefixed) > 1:
		return nil, fault.New(fault.Usage, "%d runs have an id that starts with %q", len(prefixed), ref).
			WithKind(fault.Ambiguous).WithHint("give more of the id")
	case last:
		return nil, fault.New(fault.Usage, "there is no run of %q", root).
			WithKind(fault.NoRun).WithHint("name a run from `ferry ls`, or start one with `ferry run -- COMMAND`")
	}
	return nil, fault.New(fault.Usage, "there is no run %q", ref).WithKind(fault.NoRun).WithHint("`ferry ls` lists the runs")
}
