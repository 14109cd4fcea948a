package workspace

import (
	"io"
	"slices"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
)

// MissingCopies lists the masked copies that the store lacks.
func (t *Tree) MissingCopies() (missing []object.ID) {
	for _, repo := range t.Repos {
		for _, masked := range repo.Masked {
			if !t.store.Has(masked.As) {
				missing = append(missing, masked.As)
			}
		}
	}
	return missing
}

// looseCopyOf writes an object of the store in the form of a loose one.
func (t *Tree) looseCopyOf(id object.ID) func(io.Writer) error {
	return func(w io.Writer) error {
		r, err := t.store.Open(id)
		if err != nil {
			return err
		}
		defer r.Close()
		return object.WriteLoose(w, r.Kind, r.Size, r)
	}
}

// masks reports whether id is a masked object, or the copy that stands for one.
func (r *Repo) masks(id object.ID) bool {
	return slices.ContainsFunc(r.Masked, func(m protocol.Masked) bool { return m.ID == id || m.As == id })
}
