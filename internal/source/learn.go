package source

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// maxLearned is the size of the largest file whose values are learned. A larger one is data, not a list of
// logins.
const maxLearned = 256 << 10

// learnWithheldValues gives the ledger the values in the files that are withheld by name. Those values are then masked in any
// other file that repeats them, whatever its name or layout.
func (t *builder) learnWithheldValues() {
	for i := range t.files {
		f := &t.files[i]
		if f.Mark&markLearned != 0 || !f.Stat.GitMode().IsFile() || f.Stat.Size == 0 || f.Stat.Size > maxLearned {
			continue
		}
		f.Mark |= markLearned
		name := t.nameOf(f)
		if f.Mark&markEncrypted == 0 && !t.Rules.Suspect(name) || t.Rules.Allowed(f.Path) || t.ledger.Noted(f.Path, f.ID) {
			continue
		}
		content := t.dir.ReadRules(f.Path)
		standing := secret.Uncommitted
		if f.entry != nil && secret.IsSample(f.Path) {
			standing = secret.Pushed // it may be a fixture, whose values are there to be used
		}
		if isDecrypted(f, content) || t.Rules.Examine(name, standing, content).Rule != "" {
			t.learn(f.Path, name, content)
		}
	}
}

// learnBesideRef is learnWithheldValues for the snapshot of a commit, which does not scan the working tree.
// It passes over folders that hold no tracked file.
func (t *builder) learnBesideRef(ctx context.Context) error {
	listed, err := t.Repo.Output(ctx, "", "ls-files", "-z", "--cached", "--others", "--directory")
	for path := range strings.SplitSeq(listed, "\x00") {
		if path == "" || !t.Rules.Suspect(path) || secret.IsSample(path) {
			continue
		}
		if content := t.readLogins(path); t.Rules.Examine(path, secret.Uncommitted, content).Rule != "" {
			t.learn(path, path, content)
		}
	}
	return err
}

// readLogins returns a file of the working tree, or nil if it is too large to learn from.
func (t *builder) readLogins(path string) []byte {
	if info, err := os.Stat(filepath.Join(t.Root, path)); err != nil || info.Size() > maxLearned {
		return nil
	}
	return readSmall(t.Root, path)
}

// learn takes the content of the file at path, which is judged under name. It leaves
// out the values that a template beside the file has too, such as .env.example.
func (t *builder) learn(path, name string, content []byte) {
	values := secret.Values(name, content)
	folder := tree.Parent(path)
	for _, sibling := range state.Names(filepath.Join(t.Root, folder)) {
		if !secret.IsTemplate(sibling) {
			continue
		}
		// A template that is only a link could lead to the secret itself.
		if info, err := os.Lstat(filepath.Join(t.Root, folder, sibling)); err == nil && info.Mode().IsRegular() {
			template := t.readLogins(folder + sibling)
			values = slices.DeleteFunc(values, func(value []byte) bool { return bytes.Contains(template, value) })
		}
	}
	t.ledger.Learn(path, values)
	t.ledger.Note(path, t.Hash().Sum(object.Blob, content))
}
