package source

import (
	"context"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/tree"
)

// index returns the repository's index as the sandbox will have it, and the tracked paths that will have no file
// there because they are withheld.
func (a *assembly) index(ctx context.Context, r *repo) (index tree.Manifest, absent []string, err error) {
	index = tree.NewManifest(len(r.index.Entries))
	var substituted []*file
	for i := range r.index.Entries {
		e, f := r.index.Entries[i], r.files[i]
		flags := uint8(e.Flags)
		var masked *outcome
		if staged := r.staged[e.Path]; staged != nil {
			flags |= protocol.IndexStaged
			if !a.clearStaged(r, staged, &e) {
				continue
			}
			masked = a.maskStaged(r, &e)
		}
		if masked == nil {
			masked = a.copyOf(r, e.ID)
		}
		switch {
		case e.Flags&object.StageMask != 0:
		case f == nil || !f.Taken:
			// A file in a folder that cannot be read must not look deleted.
			if slices.ContainsFunc(a.unreadableFolders, func(folder string) bool { return strings.HasPrefix(r.path+e.Path, folder) }) {
				flags |= uint8(object.SkipWorktree)
				absent = append(absent, e.Path)
			}
		case !f.withheld():
			if f.clean && f.entry.ID == e.ID {
				flags |= protocol.IndexClean
				if f.Mark&markFiltered != 0 && f.ID != e.ID {
					flags |= protocol.IndexFiltered
				}
			}
		case e.Flags&object.IntentToAdd != 0:
			continue
		case a.committed[e.ID] != "" || !e.Mode.IsBlob() || f.Mark&markFiltered != 0 || a.byGlob(f.Path).Rule != "":
			flags |= uint8(object.SkipWorktree)
			absent = append(absent, e.Path)
		case masked != nil:
			flags |= protocol.IndexClean
			a.substitutes[f] = tree.Version{Mode: e.Mode, ID: masked.As, Size: masked.Size}
		default:
			flags |= protocol.IndexClean
			a.substitutes[f] = tree.Version{Mode: e.Mode, ID: e.ID}
			substituted = append(substituted, f)
		}
		if masked != nil {
			e.ID = masked.As
		}
		index = append(index, tree.Entry{
			Path:    protocol.IndexPath(e.Path, e.Flags),
			Version: tree.Version{Mode: e.Mode, Flags: flags, ID: e.ID, Size: int64(e.Stat.Size)},
		})
	}
	return index, absent, a.measure(ctx, r, substituted)
}

// clearStaged resets an index entry to HEAD's version if its blob is an uncommitted secret. It reports false if
// HEAD has no such version, so that the entry must be dropped.
func (a *assembly) clearStaged(r *repo, staged *stagedFile, e *object.IndexEntry) bool {
	if _, hasStandIn := a.committed[e.ID]; hasStandIn || e.ID == staged.Head.ID {
		return true
	}
	rule, refused := a.private[e.ID]
	refused = refused && !secret.IsTemplate(e.Path) && !a.Rules.Allowed(r.path+e.Path)
	if verdict := r.stagedOutcomes[version{e.Path, e.ID}].Verdict; verdict.Rule != "" {
		rule = describe(verdict)
		refused = true
	}
	if !refused {
		return true
	}
	a.withhold(r.path+e.Path, rule+", as staged", true)
	e.Mode = staged.Head.Mode
	e.ID = staged.Head.ID
	e.Stat = object.IndexStat{}
	return e.Mode != 0 && e.Flags&object.StageMask == 0
}

// maskStaged returns the masked copy of an entry's blob if that blob is in no commit, or else nil. Not even the id
// of the real blob is sent.
func (a *assembly) maskStaged(r *repo, e *object.IndexEntry) *outcome {
	found := r.stagedOutcomes[version{e.Path, e.ID}]
	if found.As.IsZero() || a.committed[e.ID] != "" {
		return nil
	}
	a.noteMasked(r.path+e.Path, found.Masked+", as staged", true)
	return &found
}

// measure gives substitutes their sizes.
func (a *assembly) measure(ctx context.Context, r *repo, files []*file) error {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = a.substitutes[f].ID.String()
	}
	blobs, err := r.Describe(ctx, names)
	for i, blob := range blobs {
		a.substitutes[files[i]] = tree.Version{Mode: a.substitutes[files[i]].Mode, ID: a.substitutes[files[i]].ID, Size: blob.Size}
	}
	return err
}
