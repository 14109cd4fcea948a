package tree

import (
	"iter"
	"sort"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/object"
)

// An Item is one name on disk as a scan last saw it. The root Item, with all
// below it, is a tree's stat cache.
type Item struct {
	Path string // as in a Manifest; "" for the root
	// Stat is complete for an item that is taken. For other items it gives only the type.
	Stat Stat
	// ID and Mark are what the caller has learnt of the content. A scan clears
	// both when the content may have changed.
	ID   object.ID
	Mark uint8
	// Unsure says that the file's bytes may change, or have changed, without a change of Stat. Other records of
	// the same status, such as git's index, then prove nothing about the content, and the next scan reads the
	// file.
	Unsure bool
	// Taken says that the item belongs to the tree.
	Taken bool
	// Note is the Selector's own. It is not cached.
	Note uint8
	// Listed says that Items is what the folder held when it had this Stat.
	Listed bool
	// Err is why the item could not be looked at.
	Err   syscall.Errno
	Items []Item // sorted by Path
}

// IsFolder reports whether the item is a folder.
func (it *Item) IsFolder() bool { return it.Path == "" || it.Path[len(it.Path)-1] == '/' }

// Version describes a taken item whose ID is known.
func (it *Item) Version() Version {
	if it.IsFolder() {
		return Version{Mode: object.Folder}
	}
	return Version{Mode: it.Stat.GitMode(), ID: it.ID, Size: it.Stat.Size}
}

// Child returns the item in this folder with the given name, which for a
// folder ends in "/", or nil.
func (it *Item) Child(name string) *Item {
	i, ok := sort.Find(len(it.Items), func(i int) int { return strings.Compare(name, it.Items[i].Path[len(it.Path):]) })
	if !ok {
		return nil
	}
	return &it.Items[i]
}

// Find returns the item at a path below this root, or nil.
func (it *Item) Find(path string) *Item {
	for name := range strings.SplitAfterSeq(path, "/") {
		if it != nil && name != "" {
			it = it.Child(name)
		}
	}
	return it
}

// All yields the taken items below this folder, in a Manifest's order.
func (it *Item) All() iter.Seq[*Item] {
	return func(yield func(*Item) bool) { it.walk(yield) }
}

func (it *Item) walk(yield func(*Item) bool) bool {
	for i := range it.Items {
		if child := &it.Items[i]; child.Taken && (!yield(child) || !child.walk(yield)) {
			return false
		}
	}
	return true
}

// Doubt makes the next scan look again at the item and everything below it. Only their names and types, and which
// of them were taken, are kept.
func (it *Item) Doubt() {
	it.Stat = Stat{Mode: it.Stat.Mode & syscall.S_IFMT}
	it.ID = object.ID{}
	it.Mark = 0
	it.Listed = false
	for i := range it.Items {
		it.Items[i].Doubt()
	}
}

// Count is the number of items that All yields.
func (it *Item) Count() (count int) {
	for range it.All() {
		count++
	}
	return count
}
