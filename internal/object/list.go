package object

import (
	"io/fs"
	"slices"
)

// All lists the id of every object in the store, packed or loose, in order.
func (s *Store) All() []ID {
	var ids []ID
	for _, p := range s.open() {
		for row := range p.index.count {
			ids = append(ids, NewID(p.index.rawID(row)))
		}
	}
	loose, _ := fs.Glob(s.root.FS(), "[0-9a-f][0-9a-f]/*")
	for _, path := range loose {
		if id, err := ParseID(path[:2] + path[3:]); err == nil && id.hash == s.hash {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, ID.Compare)
	return slices.Compact(ids)
}
