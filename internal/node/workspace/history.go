package workspace

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// ShownHistory is the object folder that the sandbox must show at HistoryDir.
// Once the tree is filled it holds the history that was sent, and nothing else.
func (t *Tree) ShownHistory(repo *Repo) string {
	return filepath.Join(t.shownHistories(), repo.History)
}

func (t *Tree) shownHistories() string {
	return filepath.Join(t.workspace.Dir, "history", fmt.Sprint(t.index))
}

// Lacks lists the objects to ask home for. Fill needs all of needed. Those in
// wished belong to a history, and home sends them if it has them itself.
func (t *Tree) Lacks() (needed, wished []object.ID, err error) {
	if _, err := t.lent.Mend(false); err != nil {
		return nil, nil, err
	}
	needed = t.Missing()
	for _, repo := range t.Repos {
		for _, masked := range repo.looseCopies() {
			if !t.store.Blobs.Has(masked.As) {
				needed = append(needed, masked.As)
			}
		}
		missing, err := repo.Store.Missing(&repo.Repo)
		if err != nil {
			return nil, nil, err
		}
		for _, id := range missing {
			if id == repo.Receipt {
				needed = append(needed, id)
			} else if !repo.masks(id) {
				wished = append(wished, id)
			}
		}
	}
	slices.SortFunc(needed, object.ID.Compare)
	return slices.Compact(needed), wished, nil
}

// CheckHistories fails if the store lacks a part of a history that is to be shown.
func (t *Tree) CheckHistories() error {
	for _, repo := range t.Repos {
		if err := repo.Store.Complete(&repo.Repo); err != nil {
			return err
		}
	}
	return nil
}

// showHistories brings the ShownHistory of each repository up to date.
func (t *Tree) showHistories() error {
	for _, key := range state.Names(t.shownHistories()) {
		if slices.ContainsFunc(t.Repos, func(repo *Repo) bool { return repo.History == key }) {
			continue
		}
		// Its links would keep packs on the disk that the store has let go.
		if err := state.RemoveAll(filepath.Join(t.shownHistories(), key)); err != nil {
			return err
		}
	}
	for _, repo := range t.Repos {
		if err := repo.Store.Show(&repo.Repo, t.ShownHistory(repo)); err != nil {
			return err
		}
		if err := t.showMasked(repo); err != nil {
			return err
		}
	}
	return nil
}

// showMasked gives each masked copy one loose file with two names: its own id,
// and that of the object which it stands for. All other loose files go.
func (t *Tree) showMasked(repo *Repo) error {
	dir := t.ShownHistory(repo)
	wanted := map[string]bool{}
	for _, masked := range repo.looseCopies() {
		own := filepath.Join(dir, object.LoosePath(masked.As))
		alias := filepath.Join(dir, object.LoosePath(masked.ID))
		wanted[own] = true
		wanted[alias] = true
		if !object.IsSealed(own) {
			if err := t.writeLoose(own, masked.As); err != nil {
				return err
			}
		}
		if sameFile(own, alias) {
			continue
		}
		if err := makeWay(alias); err != nil {
			return err
		}
		if os.Link(own, alias) == nil {
			continue
		}
		if err := t.writeLoose(alias, masked.As); err != nil {
			return err
		}
	}
	for _, folder := range state.Names(dir) {
		for _, name := range state.Names(filepath.Join(dir, folder)) {
			if path := filepath.Join(dir, folder, name); folder != "pack" && !wanted[path] {
				if err := state.RemoveAll(path); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// looseCopies lists the masked objects and the twins. A twin stands only under its own id.
func (r *Repo) looseCopies() []protocol.Masked {
	copies := slices.Clone(r.Masked)
	for _, twin := range r.Twins {
		copies = append(copies, protocol.Masked{ID: twin, As: twin})
	}
	return copies
}

func sameFile(a, b string) bool {
	first, errFirst := os.Lstat(a)
	second, errSecond := os.Lstat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// makeWay sees that path is free, and that its folder exists.
func makeWay(path string) error {
	if err := state.RemoveAll(path); err != nil {
		return err
	}
	return os.MkdirAll(filepath.Dir(path), 0o755)
}

// writeLoose writes an object of the store's blobs at path, in the form of a loose one.
func (t *Tree) writeLoose(path string, id object.ID) error {
	r, err := t.store.Blobs.Open(id)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := makeWay(path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	if err := errors.Join(object.WriteLoose(out, r.Kind, r.Size, r), out.Flush(), file.Close()); err != nil {
		return err
	}
	return object.Seal(path)
}

// masks reports whether id is a masked object, or the copy that stands for one.
func (r *Repo) masks(id object.ID) bool {
	return slices.ContainsFunc(r.Masked, func(m protocol.Masked) bool { return m.ID == id || m.As == id })
}

// sentHistory opens the history that the command was given, which the store may
// since have thrown away. The store stands in where the workspace has no such
// folder, or has been through a crash, since its files are never synced.
func (t *Tree) sentHistory(repo *Repo) (sent *object.Store, release func()) {
	if dir := t.ShownHistory(repo); t.started == 0 && state.Exists(filepath.Join(dir, "pack")) {
		if shown, err := object.OpenStore(dir, t.store.Hash); err == nil {
			return shown, shown.Close
		}
	}
	return repo.Store.Objects, func() {}
}
