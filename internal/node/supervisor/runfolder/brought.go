//go:build linux

package runfolder

import (
	"io"
	"slices"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
)

// Brought is the content that home has from a run's exchanges, if it can still give the Name.
type Brought struct {
	Name  string
	Trees []workspace.Brought
}

// SaveBrought lets SendResult leave that content out. The stored result stays whole, since home may lose its copy.
func (f Folder) SaveBrought(brought *Brought) {
	if brought.Name != "" {
		_ = state.Save(f.Path("brought"), brought, state.Disposable) // without it, all is sent
	}
}

// loadBrought returns what was saved if it has that name, and otherwise nothing.
func (f Folder) loadBrought(name string, trees int) Brought {
	if name != "" {
		if saved, _ := state.Load[Brought](f.Path("brought")); saved.Name == name && len(saved.Trees) == trees {
			return saved
		}
	}
	return Brought{Trees: make([]workspace.Brought, trees)}
}

// packWithout returns a writer of the store's one pack, less what home has. It is nil if nothing is left.
func packWithout(objects *object.Store, brought workspace.Brought) func(io.Writer) error {
	if len(brought.History)+len(brought.Files) > 0 {
		all := objects.All()
		switch rest := slices.DeleteFunc(slices.Clone(all), brought.Has); len(rest) {
		case 0:
			return nil
		case len(all):
		default:
			return func(w io.Writer) error { return object.WritePack(w, objects.Hash(), objects, rest) }
		}
	}
	return func(w io.Writer) error {
		_, err := io.Copy(w, objects.Packs()[0])
		return err
	}
}
