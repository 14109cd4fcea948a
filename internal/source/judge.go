package source

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/ferry/ferry/internal/heap"
	"github.com/ferry/ferry/internal/mask"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
)

// A judge applies the secret rules to bytes of one standing, from any source.
type judge struct {
	rules    *secret.Rules
	standing secret.Standing
	// known has the values that are secrets elsewhere in this repository. It is nil for pushed bytes.
	known *mask.Known
}

func (t *builder) newJudge(standing secret.Standing) judge {
	j := judge{rules: t.Rules, standing: standing}
	if standing != secret.Pushed {
		j.known = t.ledger.Known()
	}
	return j
}

// isClear reports whether a file travels as it is.
func isClear(ruling secret.Ruling) bool { return ruling.Rule == "" && len(ruling.Finds) == 0 }

// rule decides one version of a file.
func (j judge) rule(path string, content []byte) secret.Ruling {
	ruling := j.rules.Examine(path, j.standing, content)
	if ruling.Rule == "" && j.known != nil && !j.rules.Allowed(path) {
		ruling.Finds = j.known.Add(path, content, ruling.Finds)
	}
	return ruling
}

// ruleStream decides a file that is too large to mask.
func (j judge) ruleStream(path string, content io.Reader) (secret.Verdict, error) {
	if j.known == nil || j.rules.Allowed(path) {
		return j.rules.ExamineStream(path, j.standing, content)
	}
	watcher := j.known.WithOwn(path).Watch()
	verdict, err := j.rules.ExamineStream(path, j.standing, io.TeeReader(content, watcher))
	if verdict.Rule == "" {
		verdict.Rule = watcher.Rule
	}
	return verdict, err
}

// ruleMessage finds the secrets in a commit or a tag. Its headers are left alone, since git reads them.
func (j judge) ruleMessage(content []byte) secret.Ruling {
	headers, message, _ := bytes.Cut(content, []byte("\n\n"))
	finds := secret.Search(message, j.standing)
	if j.known != nil {
		finds = j.known.Add("", message, finds)
	}
	for i := range finds {
		finds[i].Start += len(headers) + 2
		finds[i].End += len(headers) + 2
	}
	return secret.Ruling{Finds: finds}
}

// excuse removes from a ruling the values that the command can read anyway in before, the file's previous version
// as it is sent. Masking such a value would hide nothing, break whatever needs it, and show up as an edit.
func (j judge) excuse(path string, ruling secret.Ruling, content, before []byte) secret.Ruling {
	if len(before) == 0 {
		return ruling
	}
	shown := func(value []byte) bool { return bytes.Contains(before, value) }
	if ruling.Rule != "" {
		// An edited fixture remains a fixture while it holds no new secret. For a binary file that cannot be
		// checked.
		fixture := j.rules.Examine(path, secret.Pushed, content)
		isNew := func(value []byte) bool { return !shown(value) }
		if !secret.IsSample(path) || fixture.Rule != "" || bytes.IndexByte(content, 0) >= 0 ||
			slices.ContainsFunc(secret.Values(path, content), isNew) {
			return ruling
		}
		ruling = secret.Ruling{Finds: j.known.Add(path, content, fixture.Finds)}
	}
	finds := slices.DeleteFunc(slices.Clone(ruling.Finds), func(f secret.Find) bool { return shown(content[f.Start:f.End]) })
	if len(finds) == 0 {
		return secret.Ruling{}
	}
	return secret.Ruling{Finds: finds}
}

// stricter returns a ruling that keeps at home everything that a or b does.
func stricter(a, b secret.Ruling) secret.Ruling {
	switch {
	case a.Rule != "":
		return a
	case b.Rule != "":
		return b
	}
	return secret.Ruling{Finds: mask.Merge(a.Finds, b.Finds)}
}

// asItTravels returns what a command can read of a committed blob: nothing if it
// is withheld or unreadable, and otherwise all but the finds.
func (r *repo) asItTravels(id object.ID, ruling secret.Ruling) []byte {
	if ruling.Rule != "" {
		return nil
	}
	_, content, err := object.ReadAll(r.objects, id, secret.MaxMasked)
	if err != nil {
		return nil
	}
	for _, find := range ruling.Finds {
		clear(content[find.Start:find.End])
	}
	return content
}

// smallFile is the size up to which buffers are reused.
const smallFile = 1 << 20

var (
	smallBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	// largeBuffers bounds the memory that all readers of larger files hold at once.
	largeBuffers = semaphore.NewWeighted(2 * secret.MaxMasked)
)

// inMemory reads size bytes and passes them to use, which must not keep them. If there are fewer, the error is
// object.ErrChanged.
func inMemory(ctx context.Context, from io.Reader, size int64, use func(content []byte) error) error {
	var content []byte
	if size <= smallFile {
		buffer := smallBuffers.Get().(*bytes.Buffer)
		defer smallBuffers.Put(buffer)
		buffer.Grow(int(size))
		content = buffer.AvailableBuffer()[:size]
	} else {
		weight := min(size, secret.MaxMasked)
		if err := largeBuffers.Acquire(ctx, weight); err != nil {
			return err
		}
		defer largeBuffers.Release(weight)
		content = heap.Make[byte](int(size), int(size))
	}
	_, err := io.ReadFull(from, content)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = object.ErrChanged
	}
	if err != nil {
		return readError{err}
	}
	return use(content)
}

// readError is a failure to read the user's file, as opposed to one to write ferry's.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }
