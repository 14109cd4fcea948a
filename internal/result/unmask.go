package result

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/tree"
)

// A result is stored as the command saw it, with placeholders, so that it can
// travel again. The secrets are put back on the way out: into the checkout, a patch
// or a commit. The files with them lie in a store of their own, which nothing sends.

// maxRestored bounds a file that is searched for placeholders. A command may have added to one that was masked.
const maxRestored = 8 * secret.MaxMasked

// mayHavePlaceholders asks the ledger too, since a session may hold what was masked in an earlier snapshot than its base.
func (t *Tree) mayHavePlaceholders() (bool, error) {
	ledger, err := t.ledger()
	return err == nil && (!ledger.IsEmpty() || len(t.base.Masked) > 0), err
}

// unmasked returns changes with the secrets put back on both sides.
func (t *Tree) unmasked(changes []tree.Change) ([]tree.Change, error) {
	mayBe, err := t.mayHavePlaceholders()
	if err != nil || !mayBe {
		return changes, err
	}
	var restored []tree.Change
	for _, c := range changes {
		if c.Old, err = t.restore(c.Path, c.Old); err != nil {
			return nil, err
		}
		if c.New, err = t.restore(c.Path, c.New); err != nil {
			return nil, err
		}
		if !c.Old.Same(c.New) {
			restored = append(restored, c)
		}
	}
	return restored, nil
}

// restore returns a version of the file at path with that file's own secrets in it.
func (t *Tree) restore(path string, version tree.Version) (tree.Version, error) {
	ledger, err := t.ledger()
	if err != nil || !version.Mode.IsFile() {
		return version, err
	}
	if !ledger.Has(path) {
		if slices.ContainsFunc(t.base.Masked, func(m runs.Withheld) bool { return m.Path == path }) {
			err = fault.New(fault.Held, "%q was sent masked, and ferry's list of masked secrets is gone; nothing was written", path).
				WithKind(fault.Damaged).
				WithHint("run `ferry plan` in %s, which makes the list again from your files, and then try again", t.base.Root)
		}
		return version, err
	}
	_, masked, err := object.ReadAll(t.content(), version.ID, maxRestored)
	if errors.Is(err, object.ErrMissing) {
		return version, nil // a masked copy is never missing, and whoever needs this blob will say so
	} else if err != nil {
		return version, fmt.Errorf("the secrets of %q cannot be put back: %w", path, err)
	}
	content := ledger.Restore(path, masked)
	if bytes.Equal(content, masked) {
		return version, nil
	}
	version.ID, err = t.keepRestored(content)
	return version, err
}

func (t *Tree) keepRestored(content []byte) (id object.ID, err error) {
	if t.restored == nil {
		if t.restored, err = object.OpenStore(t.restoredDir, t.base.Hash); err != nil {
			return id, err
		}
	}
	batch := t.restored.NewBatch()
	defer batch.Discard()
	if id, err = batch.AddBlob(content); err != nil {
		return id, err
	}
	if err := batch.Commit(); err != nil {
		return id, err
	}
	return id, t.restored.Sync() // an undo needs it
}

// secretMoves is what a command has done with placeholders, other than leave them in their files.
type secretMoves struct {
	// moved ones are gone from their own file and stand in another, where they are not put back.
	moved []protocol.Note
	// other notes are about those that were only copied, or only removed.
	other []protocol.Note
	// removed names the files that have lost one, wherever that has gone.
	removed []protocol.Note
}

// findSecretMoves compares the placeholders on both sides of changes, which are as the command made them.
func (t *Tree) findSecretMoves(changes []tree.Change) (moves secretMoves, err error) {
	ledger, err := t.ledger()
	if err != nil || ledger.IsEmpty() {
		return moves, err
	}
	all := ledger.Placeholders()
	placeholdersIn := func(version tree.Version) map[string][]string {
		if !version.Mode.IsFile() {
			return nil
		}
		_, content, _ := object.ReadAll(t.content(), version.ID, secret.MaxMasked) // this only informs
		return all.In(content)
	}
	// These have, by placeholder, a file that has lost it and the foreign files that have gained it.
	lost := map[string]string{}
	gained := map[string][]string{}
	origin := map[string]string{}
	for _, c := range changes {
		after := placeholdersIn(c.New)
		if len(after) == 0 && !ledger.Has(c.Path) {
			continue
		}
		before := placeholdersIn(c.Old)
		for placeholder, origins := range before {
			if after[placeholder] == nil && slices.Contains(origins, c.Path) {
				lost[placeholder] = c.Path
			}
		}
		for placeholder, origins := range after {
			if before[placeholder] == nil && !slices.Contains(origins, c.Path) {
				gained[placeholder] = append(gained[placeholder], c.Path)
				origin[placeholder] = origins[0]
			}
		}
	}
	moved, other := map[string]string{}, map[string]string{}
	for _, placeholder := range slices.Sorted(maps.Keys(gained)) {
		for _, path := range gained[placeholder] {
			if from, ok := lost[placeholder]; ok {
				moved[path] = fmt.Sprintf("the command moved a secret here from %q, and it would land as its placeholder", from)
			} else {
				other[path] = fmt.Sprintf("it has the placeholder for a secret of %q, since a secret is put back only in its own file",
					origin[placeholder])
			}
		}
	}
	removed := map[string]string{}
	for placeholder, path := range lost {
		removed[path] = "the command took a secret out of it that was masked there"
		if gained[placeholder] == nil {
			other[path] = "the command removed a secret that was masked in it; `ferry undo` brings that back"
		}
	}
	return secretMoves{
		moved:   protocol.WithKind(notesOf(moved), protocol.SecretMoved),
		other:   notesOf(other),
		removed: protocol.WithKind(notesOf(removed), protocol.SecretMoved),
	}, nil
}

func notesOf(reasons map[string]string) (notes []protocol.Note) {
	for _, path := range slices.Sorted(maps.Keys(reasons)) {
		notes = append(notes, protocol.Note{Path: path, Reason: reasons[path]})
	}
	return notes
}

// tellSecretMoves is for after a landing.
func (r *Result) tellSecretMoves(t *Tree, moves secretMoves) {
	const most = 10
	for _, note := range moves.moved[:min(len(moves.moved), most)] {
		r.Notice("%q has a placeholder where the command moved a secret: put the real value in by hand", t.record.AtHome(note.Path))
	}
	for _, note := range moves.other[:min(len(moves.other), most)] {
		r.Notice("%q: %s", t.record.AtHome(note.Path), note.Reason)
	}
}
