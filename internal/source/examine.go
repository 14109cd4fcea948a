package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

const (
	ruleFlagged   = "a local version of a file flagged skip-worktree or assume-unchanged"
	ruleEncrypted = "decrypted by git-crypt"
	gitCryptMagic = "\x00GITCRYPT\x00"
)

// findSecrets decides what is withheld and what is masked. It starts with the history, which shows the values that
// are already public, and goes on to the index and the working tree.
func (t *builder) findSecrets(ctx context.Context) error {
	for _, r := range t.repos {
		if err := r.background.Wait(); err != nil {
			return err
		}
	}
	t.followLinks()
	if t.dir != nil {
		t.learnWithheldValues()
	} else if err := t.learnBesideRef(ctx); err != nil {
		return err
	}
	// A secret that is found in one place is then looked for in all the others, until no new one turns up.
	for {
		digest := t.ledger.Known().Digest
		if err := t.searchOnce(ctx); err != nil {
			return err
		}
		if t.ledger.Known().Digest == digest {
			return nil
		}
	}
}

func (t *builder) searchOnce(ctx context.Context) error {
	for _, r := range t.repos {
		if err := r.searchHistory(ctx); err != nil {
			return err
		}
		if err := r.maskHistory(ctx); err != nil {
			return err
		}
	}
	t.judgeCommittedAliases()
	if t.dir == nil {
		return nil
	}
	by := t.newJudges()
	t.markKnown(by[secret.Uncommitted].known.Digest)
	for _, r := range t.repos {
		if err := r.judgeStaged(ctx, by); err != nil {
			return err
		}
	}
	return t.examine(ctx, by)
}

// examine judges the files whose bytes are in no commit, and stores what travels of them.
func (t *builder) examine(ctx context.Context, by judges) error {
	var files []*file
	for i := range t.files {
		switch f := &t.files[i]; {
		case f.IsFolder() || f.withheld():
		case f.Stat.Size == 0 || f.Stat.GitMode() == object.Symlink:
			// These hold no secret, but the user's own globs still apply.
			f.verdict = t.byGlob(f.Path)
			if !f.withheld() && t.needsReading(f) {
				files = append(files, f)
			}
		case t.needsReading(f):
			files = append(files, f)
		}
	}
	return each(ctx, files, func(f *file) error {
		// A file that is being written may end sooner than it did a moment ago.
		const tries = 3
		for try := 1; ; try++ {
			err := t.examineFile(ctx, by, f)
			if _, unreadable := errors.AsType[readError](err); !unreadable {
				return err
			}
			if errors.Is(err, fs.ErrNotExist) {
				f.Taken = false
				return nil
			}
			if !errors.Is(err, object.ErrChanged) || try == tries {
				f.verdict.Rule = unreadable(err)
				f.ID = object.ID{}
				return nil
			}
		}
	})
}

// inGit reports whether the file's very bytes are a committed blob.
func (f *file) inGit() bool {
	if !f.committed() {
		return false
	}
	_, staged := f.repo.staged[f.entry.Path]
	return staged || f.ID == f.entry.ID
}

func (f *file) flaggedAndChanged() bool {
	if f.entry == nil || f.repo.foreign {
		return false
	}
	return f.entry.Flags&(object.SkipWorktree|object.AssumeUnchanged) != 0 && !f.clean && f.ID != f.entry.ID
}

// needsReading reports whether a file must be read. It need not be if the last snapshot has a decision for it, and
// the snapshot store has the bytes to send.
func (t *builder) needsReading(f *file) bool {
	if f.ID.IsZero() {
		return true
	}
	if f.inGit() {
		return false
	}
	if !t.isCleared(f) {
		found, ok := t.recall(t.outcomeKey(f), f.Path)
		if !ok {
			return true
		}
		f.take(found)
	}
	return f.travelsAsItIs() && !t.snapshotStore.Blobs.Has(f.ID)
}

// isCleared reports whether a file is known to hold no secret.
func (t *builder) isCleared(f *file) bool {
	switch {
	case f.flaggedAndChanged():
		return false
	case f.Mark&markCleared != 0:
		return true
	case !f.committed() || t.nameOf(f) != f.Path:
		return false
	case f.Mark&markLFS != 0:
		return f.Mark&markClearedIfCommitted != 0
	}
	// Git has only changed the line endings, or the like, of a blob that the search of history has seen.
	return f.repo.masks[f.repo.headBlob(f.entry)] == nil
}

func (f *file) take(found outcome) {
	f.verdict = found.Verdict
	f.masked = nil
	if !found.As.IsZero() {
		f.masked = &found
	}
}

func (f *file) travelsAsItIs() bool { return !f.withheld() && f.masked == nil && f.Note != noteSuspect }

// outcomeKey is a digest of everything that the decision on a file with a secret depends on. Some of that can
// change while the file does not, so a mark in the stat cache cannot hold the decision.
func (t *builder) outcomeKey(f *file) string {
	history := ""
	if f.repo != nil {
		history = f.repo.memo.FindingsKey
	}
	return state.Key(f.Path, t.nameOf(f), f.ID.String(), t.cache.ID.String(), history,
		fmt.Sprint(f.committed(), f.flaggedAndChanged(), f.Note == noteSuspect))
}

func (t *builder) examineFile(ctx context.Context, by judges, f *file) error {
	f.masked = nil
	if !f.ID.IsZero() && !f.inGit() {
		f.verdict = t.byGlob(f.Path)
		if f.withheld() {
			return nil
		}
	}
	content, err := t.dir.Open(f.Path)
	if err != nil {
		return readError{err}
	}
	defer content.Close()
	if content.Size() > secret.MaxMasked {
		return t.examineLarge(by, f, content)
	}
	return inMemory(ctx, content, content.Size(), func(data []byte) error {
		f.setContent(content.Stat, t.Hash().Sum(object.Blob, data))
		if f.inGit() {
			return nil
		}
		if !t.isCleared(f) {
			if err := t.judgeFile(ctx, by[f.standing()], f, data); err != nil {
				return err
			}
		}
		return t.store(f, bytes.NewReader(data))
	})
}

// standing returns Uncommitted, unless Git LFS keeps the file's committed content. Other committed bytes get their
// standing from the search of history.
func (f *file) standing() secret.Standing {
	switch {
	case f.Mark&markLFS == 0 || !f.committed():
		return secret.Uncommitted
	case f.isPushed():
		return secret.Pushed
	}
	return secret.Committed
}

// judgeFile gives a file its verdict or its masked copy, and remembers that.
func (t *builder) judgeFile(ctx context.Context, by judge, f *file, content []byte) (err error) {
	name := t.nameOf(f)
	var ruling secret.Ruling
	if f.Stat.GitMode().IsFile() {
		ruling = by.rule(name, content)
	}
	if name != f.Path {
		ruling.Verdict = throughLink(ruling.Verdict, name)
	}
	if f.repo != nil && f.repo.masks[f.ID] != nil && !t.Rules.Allowed(f.Path) {
		ruling = stricter(ruling, f.repo.rulingOn(f.ID))
	}
	found := outcome{Verdict: t.byKind(f, content)}
	if found.Verdict.Rule == "" && isClear(ruling) {
		f.markCleared(by.standing)
		return nil
	}
	if f.repo != nil && !f.repo.foreign && by.known != nil {
		var before []byte
		for _, id := range f.repo.versionsBefore(ctx, f.Path[len(f.repo.path):], f.ID) {
			before = append(before, f.repo.asItTravels(id, f.repo.rulingOn(id))...)
		}
		ruling = by.excuse(name, ruling, content, before)
	}
	switch {
	case ruling.Rule != "" && found.Verdict.Rule != ruleEncrypted:
		found.Verdict = ruling.Verdict
	case found.Verdict.Rule == "" && len(ruling.Finds) > 0 && f.Note != noteSuspect:
		found, err = t.maskContent(f.Path, by.standing, content, ruling.Finds)
	}
	f.take(found)
	t.outcomes.remember(t.outcomeKey(f), found)
	return err
}

func (f *file) markCleared(standing secret.Standing) {
	if standing == secret.Uncommitted {
		f.Mark |= markCleared
	} else {
		f.Mark |= markClearedIfCommitted
	}
}

// byKind withholds a file that git's own settings mark as private, whatever it holds. head is the start of its
// content.
func (t *builder) byKind(f *file, head []byte) secret.Verdict {
	switch {
	case t.Rules.Allowed(f.Path):
	case isDecrypted(f, head):
		return secret.Verdict{Rule: ruleEncrypted, Named: true}
	case f.flaggedAndChanged():
		return secret.Verdict{Rule: ruleFlagged}
	}
	return secret.Verdict{}
}

func isDecrypted(f *file, head []byte) bool {
	return f.Mark&markEncrypted != 0 && len(head) > 0 && !bytes.HasPrefix(head, []byte(gitCryptMagic))
}

// examineLarge is examineFile for a file that is too large to mask. Any secret in it withholds it whole.
func (t *builder) examineLarge(by judges, f *file, content *tree.Content) error {
	// An ignored file stays home anyway, so its id is not worth the time.
	if f.Note != noteSuspect && (f.ID.IsZero() || content.Stat != f.Stat) {
		id, err := content.Sum(t.Hash())
		if err != nil {
			return readError{err}
		}
		f.setContent(content.Stat, id)
	}
	if f.inGit() {
		return nil
	}
	if !t.isCleared(f) {
		head, err := io.ReadAll(io.LimitReader(content.Rewind(), int64(len(gitCryptMagic))))
		f.verdict = t.byKind(f, head)
		if err == nil && !f.withheld() {
			f.verdict, err = by[f.standing()].ruleStream(t.nameOf(f), content.Rewind())
		}
		if err != nil {
			return readError{err}
		}
		if f.withheld() {
			t.outcomes.remember(t.outcomeKey(f), outcome{Verdict: f.verdict})
		} else {
			f.markCleared(f.standing())
		}
	}
	return t.store(f, content.Rewind())
}

// store puts a file's bytes in the snapshot store, if they are what travels.
func (t *builder) store(f *file, content io.Reader) error {
	if !f.travelsAsItIs() || t.storeAsEdit(f) {
		return nil
	}
	err := t.batch.Add(f.ID, object.Blob, f.Stat.Size, content)
	if errors.Is(err, object.ErrChanged) {
		f.ID = object.ID{}
		f.Mark &^= contentMarks
		return readError{err}
	}
	return err
}
