// Package tree describes files on disk, for both ends of a trip: manifests and
// their differences, and the scan and stat cache that produce them.
package tree

import (
	"errors"
	"slices"
	"sort"
	"strings"

	"github.com/ferry/ferry/internal/heap"
	"github.com/ferry/ferry/internal/object"
)

// Version is what stands at a path. The zero Version is nothing.
type Version struct {
	Mode object.Mode
	// Flags mean what the manifest's owner says they mean.
	Flags uint8
	// ID names the blob of a file's raw bytes or of a symlink's target.
	// A folder has none.
	ID   object.ID
	Size int64
}

// Exists reports whether v is anything.
func (v Version) Exists() bool { return v.Mode != 0 }

// Same reports whether v and other have the same type, mode and bytes.
func (v Version) Same(other Version) bool { return v.Mode == other.Mode && v.ID == other.ID }

// Entry is a Version at a path. Paths are relative, separated by "/", and hold
// any bytes. A folder's path ends in "/", so a file that becomes a folder is
// one entry gone and another added.
type Entry struct {
	Path string
	Version
}

// A Manifest lists every file, symlink and folder of a tree, sorted by the
// bytes of their paths. In that order a folder is followed at once by all that
// it holds, and files stand as they do in git's index.
type Manifest []Entry

// NewManifest returns an empty manifest with room for count entries.
func NewManifest(count int) Manifest { return heap.Make[Entry](0, count) }

// Find returns what stands at path.
func (m Manifest) Find(path string) Version {
	if i := m.search(path); i < len(m) && m[i].Path == path {
		return m[i].Version
	}
	return Version{}
}

// Under returns the entries whose paths start with prefix.
func (m Manifest) Under(prefix string) Manifest {
	rest := m
	if len(m) > 0 && m[0].Path < prefix {
		rest = m[m.search(prefix):]
	}
	return rest[:sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i].Path, prefix) })]
}

func (m Manifest) search(path string) int {
	return sort.Search(len(m), func(i int) bool { return m[i].Path >= path })
}

// Sort puts m in order.
func (m Manifest) Sort() {
	slices.SortFunc(m, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// A Change is a path that differs between two manifests.
type Change struct {
	Path     string
	Old, New Version
}

// Diff returns the changes that turn from into to, in path order.
func Diff(from, to Manifest) []Change {
	d := from.Differ()
	for i := range to {
		d.Note(to[i].Path, d.Visit(to[i].Path), to[i].Version)
	}
	return d.End()
}

// A Differ compares a manifest with a tree that is walked in path order.
type Differ struct {
	rest    Manifest
	Changes []Change
}

// Differ starts before m's first path.
func (m Manifest) Differ() *Differ { return &Differ{rest: m} }

// Visit returns what the manifest has at path. Earlier entries that were never visited are recorded as deleted.
func (d *Differ) Visit(path string) Version {
	for len(d.rest) > 0 {
		e := &d.rest[0]
		if e.Path != path && e.Path > path {
			break
		}
		d.rest = d.rest[1:]
		if e.Path == path {
			return e.Version
		}
		d.Note(e.Path, e.Version, Version{})
	}
	return Version{}
}

// Note records a change at path, unless before and after are equal.
func (d *Differ) Note(path string, before, after Version) {
	if before != after {
		d.Changes = append(d.Changes, Change{path, before, after})
	}
}

// Keep treats everything in the folder that was just visited as unchanged.
func (d *Differ) Keep(folder string) { d.rest = d.rest[len(d.rest.Under(folder)):] }

// End records the entries that were never visited as deleted, and returns all changes.
func (d *Differ) End() []Change {
	for _, e := range d.rest {
		d.Note(e.Path, e.Version, Version{})
	}
	return d.Changes
}

// A Patch is the new side of a list of changes: sorted entries, of which one
// with the zero Version removes its path.
type Patch []Entry

// PatchOf returns the new side of changes.
func PatchOf(changes []Change) Patch {
	patch := make(Patch, len(changes))
	for i, c := range changes {
		patch[i] = Entry{c.Path, c.New}
	}
	return patch
}

// Apply returns m with patch applied. It leaves m as it was.
func (m Manifest) Apply(patch Patch) Manifest {
	if len(patch) == 0 {
		return m
	}
	return m.merge(patch, false)
}

// then returns one patch that has the effect of p followed by next.
func (p Patch) then(next Patch) Patch { return Patch(Manifest(p).merge(next, true)) }

func (m Manifest) merge(patch Patch, keepRemovals bool) Manifest {
	out := NewManifest(len(m) + len(patch))
	for _, e := range patch {
		i := m.search(e.Path)
		out = append(out, m[:i]...)
		m = m[i:]
		if len(m) > 0 && m[0].Path == e.Path {
			m = m[1:]
		}
		if e.Exists() || keepRemovals {
			out = append(out, e)
		}
	}
	return append(out, m...)
}

// MaxPath is the longest path that a manifest may hold, in bytes.
const MaxPath = 4000

// CheckPath refuses a path that is not clean and relative, or that could leave the tree.
func CheckPath(path string) error {
	if len(path) > MaxPath {
		return errors.New("the path is too long")
	}
	if strings.IndexByte(path, 0) >= 0 {
		return errors.New("the path holds a NUL byte")
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(path, "/"), "/") {
		if name == "" || name == "." || name == ".." {
			return errors.New("the path does not stay inside its tree")
		}
	}
	return nil
}

// Parent returns the path of the folder that holds path: "" for the root.
func Parent(path string) string {
	return path[:strings.LastIndexByte(strings.TrimSuffix(path, "/"), '/')+1]
}

// Base returns the last name in path, with no trailing slash.
func Base(path string) string {
	return strings.TrimSuffix(path[len(Parent(path)):], "/")
}
