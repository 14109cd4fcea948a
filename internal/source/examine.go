package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

const (
	// smallFile is the size up to which a file is read once, into memory.
	smallFile = 1 << 20
	// maxTraced is the size up to which copies of an ignored secret are looked for.
	maxTraced = 16 << 20

	ruleFlagged   = "a local version of a file flagged skip-worktree or assume-unchanged"
	ruleEncrypted = "decrypted by git-crypt"
	gitCryptMagic = "\x00GITCRYPT\x00"
)

// examine judges the bytes that are in no commit, and stores those that pass.
// Committed blobs are judged with their history.
func (t *taking) examine(ctx context.Context) error {
	for _, r := range t.repos {
		if err := r.background.Wait(); err != nil {
			return err
		}
	}
	var files []*file
	for i := range t.files {
		switch f := &t.files[i]; {
		case f.IsFolder() || f.withheld():
		case f.Stat.Size == 0 || f.Stat.GitMode() == object.Symlink:
			// These hold no secret, but the user's own globs still apply.
			if f.verdict = t.byGlob(f.Path); !f.withheld() && t.needsReading(f) {
				files = append(files, f)
			}
		case t.needsReading(f):
			files = append(files, f)
		}
	}
	err := each(ctx, files, func(f *file) error {
		// A file that is being written may end sooner than it did a moment ago.
		const tries = 3
		for try := 1; ; try++ {
			err := t.examineFile(f)
			if _, unreadable := errors.AsType[readError](err); !unreadable {
				return err
			}
			if errors.Is(err, fs.ErrNotExist) {
				f.Taken = false
				return nil
			}
			if !errors.Is(err, object.ErrChanged) || try == tries {
				f.verdict.Rule, f.ID = unreadable(err), object.ID{}
				return nil
			}
		}
	})
	for _, r := range t.repos {
		if !maps.Equal(r.excused, r.memo.Excused) {
			r.memo.Excused, r.memoChanged[memoOther] = r.excused, true
		}
	}
	return err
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
	return f.entry != nil && !f.repo.foreign && f.entry.Flags&(object.SkipWorktree|object.AssumeUnchanged) != 0 && !f.clean && f.ID != f.entry.ID
}

func (t *taking) needsReading(f *file) bool {
	switch {
	case f.ID.IsZero() || f.Note == noteSuspect || f.flaggedAndChanged():
		return true
	case f.inGit():
		return false
	case f.Mark&markCleared == 0 && (!f.committed() || f.Mark&markEncrypted != 0 || t.Rules.Suspect(f.Path)) && !t.stillExcused(f):
		return true
	}
	return !t.vault.Blobs.Has(f.ID)
}

// headID is the blob that HEAD has for a tracked file, or zero.
func (f *file) headID() object.ID {
	if staged, ok := f.repo.staged[f.entry.Path]; ok {
		return staged.Head.ID
	}
	return f.entry.ID
}

// excuseKey sums up what decides whether a file's committed version excuses its
// tokens. That can end while the file stays as it is, so no mark can hold it.
func (t *taking) excuseKey(f *file) string {
	return state.Key(f.Path, f.ID.String(), f.headID().String(), t.cache.ID.String(), fmt.Sprint(f.repo.isSecret(f.headID()), f.committed()))
}

func (t *taking) excuse(f *file) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f.repo.excused[t.excuseKey(f)] = true
}

// stillExcused renews the excuse of the last snapshot, if that holds.
func (t *taking) stillExcused(f *file) bool {
	holds := f.entry != nil && f.repo.memo.Excused[t.excuseKey(f)]
	if holds {
		t.excuse(f)
	}
	return holds
}

// readError is a failure to read the user's file, as opposed to one to write ferry's.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

func (t *taking) examineFile(f *file) error {
	if !f.ID.IsZero() && !f.inGit() {
		if f.verdict = t.byGlob(f.Path); f.withheld() {
			return nil
		}
	}
	content, err := t.dir.Open(f.Path)
	if err != nil {
		return readError{err}
	}
	defer content.Close()
	var excused bool
	read, err := t.load(f, content)
	if err == nil && !f.inGit() {
		f.verdict, excused, err = t.judge(f, read)
	}
	if err != nil {
		return readError{err}
	}
	if f.withheld() || f.inGit() || f.Note == noteSuspect {
		return nil
	}
	if err := t.batch.Add(f.ID, object.Blob, f.Stat.Size, read()); errors.Is(err, object.ErrChanged) {
		f.ID = object.ID{}
		return readError{err}
	} else if err != nil {
		return err
	}
	if excused {
		t.excuse(f)
	} else if !f.committed() {
		f.Mark |= markCleared
	}
	return nil
}

// load gives the file its id, and returns a function that reads it again.
func (t *taking) load(f *file, content *tree.Content) (func() io.Reader, error) {
	if content.Size() <= smallFile {
		data := make([]byte, content.Size())
		if _, err := io.ReadFull(content, data); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, object.ErrChanged
		} else if err != nil {
			return nil, err
		}
		f.setContent(content.Stat, t.Hash().Sum(object.Blob, data))
		return func() io.Reader { return bytes.NewReader(data) }, nil
	}
	stays := f.Note == noteSuspect && content.Size() > maxTraced
	if !stays && (f.ID.IsZero() || content.Stat != f.Stat) {
		id, err := content.Sum(t.Hash())
		if err != nil {
			return nil, err
		}
		f.setContent(content.Stat, id)
	}
	return content.Rewind, nil
}

// judge also reports whether the verdict rests on the file's committed version.
func (t *taking) judge(f *file, read func() io.Reader) (verdict secret.Verdict, compared bool, err error) {
	if f.Stat.GitMode() == object.Symlink {
		read = func() io.Reader { return strings.NewReader("") }
	}
	if f.Mark&markEncrypted != 0 && f.Stat.Size > 0 && !t.Rules.Allowed(f.Path) {
		if start, _ := io.ReadAll(io.LimitReader(read(), int64(len(gitCryptMagic)))); string(start) != gitCryptMagic {
			return secret.Verdict{Rule: ruleEncrypted, Named: true}, false, nil
		}
	}
	var known func() []byte
	if f.entry != nil {
		if committed := f.repo.known(f.headID()); committed != nil {
			known = func() []byte {
				compared = true
				return committed()
			}
		}
	}
	verdict, err = judgeTwice(t.Rules, secret.File{Path: f.Path, Committed: f.committed()}, known, func() (io.Reader, func(), error) {
		return read(), func() {}, nil
	})
	if verdict.Rule == "" && f.flaggedAndChanged() && !t.Rules.Allowed(f.Path) {
		verdict.Rule = ruleFlagged
	}
	return verdict, compared, err
}
