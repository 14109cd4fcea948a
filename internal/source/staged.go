package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// A stagedFile is a path whose entries in the index are not HEAD's.
type stagedFile struct {
	Path string
	Head blob // zero if HEAD has no such path
	// Refused lists its blobs that are secrets.
	Refused []refusal
}

type blob struct {
	Mode object.Mode
	ID   object.ID
}

type refusal struct {
	ID      object.ID
	Verdict secret.Verdict
}

var errIndexMoved = errors.New("the index changed while it was read")

// learnStaged finds the blobs of the index that are in no commit, and judges them.
func (r *repo) learnStaged(ctx context.Context) error {
	if key := state.Key(r.index.Version, r.head.Commit.String(), r.t.Rules.Fingerprint(), fmt.Sprint(r.merging())); key != r.memo.StagedKey {
		staged, err := r.findStaged(ctx)
		if err != nil {
			return err
		}
		// Otherwise a secret that was staged a moment ago could pass for committed.
		if r.IndexVersion() != r.index.Version {
			return errIndexMoved
		}
		for i := range staged {
			r.judgeStaged(&staged[i])
		}
		r.memo.StagedKey, r.memo.Staged, r.memoChanged[memoStaged] = key, staged, true
	}
	r.staged = make(map[string]*stagedFile, len(r.memo.Staged))
	for i := range r.memo.Staged {
		r.staged[r.memo.Staged[i].Path] = &r.memo.Staged[i]
	}
	return nil
}

func (r *repo) findStaged(ctx context.Context) (staged []stagedFile, err error) {
	if r.head.Commit.IsZero() {
		for _, e := range r.index.Entries {
			staged = append(staged, stagedFile{Path: e.Path})
		}
		return staged, nil
	}
	err = r.Staged(ctx, r.head.Commit, func(d git.Difference) {
		file := stagedFile{Path: d.Path}
		if d.OldMode != 0 {
			file.Head = blob{d.OldMode, d.Old}
		}
		staged = append(staged, file)
	})
	return staged, err
}

func (r *repo) judgeStaged(staged *stagedFile) {
	for _, e := range entriesFrom(r.index.Entries, staged.Path) {
		if e.Path != staged.Path {
			return
		}
		if !e.Mode.IsFile() || e.ID == staged.Head.ID || e.Flags&object.IntentToAdd != 0 {
			continue
		}
		// The sides of a conflict come from commits, unless a stash or a patch has left it.
		file := secret.File{Path: r.path + e.Path, Committed: e.Flags&object.StageMask != 0 && r.merging()}
		if verdict, _ := r.judgeBlob(file, e.ID, staged.Head.ID); verdict.Rule != "" {
			staged.Refused = append(staged.Refused, refusal{e.ID, verdict})
		}
	}
}

// judgeBlob judges a blob of the repository, given its committed version if
// it has one. With an error comes the verdict that withholds what cannot be read.
func (r *repo) judgeBlob(file secret.File, id, known object.ID) (secret.Verdict, error) {
	verdict, err := judgeTwice(r.t.Rules, file, r.known(known), func() (io.Reader, func(), error) {
		content, err := r.objects.Open(id)
		if err != nil {
			return nil, nil, err
		}
		return content, func() { _ = content.Close() }, nil
	})
	if err != nil {
		return secret.Verdict{Rule: unreadable(err), Named: true}, err
	}
	return verdict, nil
}

// known returns a function that reads the committed version of a file, or nil.
func (r *repo) known(id object.ID) func() []byte {
	if id.IsZero() || r.foreign {
		return nil
	}
	return func() []byte {
		// A version that is itself withheld excuses nothing.
		if <-r.historyKnown; r.isSecret(id) {
			return nil
		}
		const limit = 32 << 20
		_, content, _ := object.ReadAll(r.objects, id, limit) // without it, every find counts
		return content
	}
}

// judgeTwice fetches a file's committed version only when the file alone is a
// secret, which is rare, and only after closing the file: both may come from one git.
func judgeTwice(rules *secret.Rules, file secret.File, known func() []byte, open func() (io.Reader, func(), error)) (secret.Verdict, error) {
	for {
		content, release, err := open()
		if err != nil {
			return secret.Verdict{}, err
		}
		file.Content = content
		verdict, err := rules.Judge(file)
		if release(); err != nil || verdict.Rule == "" || known == nil || file.Known != nil {
			return verdict, err
		}
		file.Known = bytes.NewReader(known())
	}
}
