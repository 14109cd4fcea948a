package source

import (
	"bytes"
	"slices"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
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
		// A file that git tracks may be a fixture, whose values are there to be used.
		standing := secret.Uncommitted
		if f.inGit() || f.entry != nil && secret.IsSample(f.Path) {
			standing = secret.Pushed
		}
		if isDecrypted(f, content) || t.Rules.Examine(name, standing, content).Rule != "" {
			t.ledger.Learn(f.Path, t.withoutDefaults(f.Path, secret.Values(name, content)))
			t.ledger.Note(f.Path, t.Hash().Sum(object.Blob, content))
		}
	}
}

// withoutDefaults leaves out the values that a template beside the file has too, such as .env.example.
func (t *builder) withoutDefaults(path string, values [][]byte) [][]byte {
	folder := t.cache.Find(tree.Parent(path))
	for i := 0; folder != nil && i < len(folder.Items); i++ {
		if item := &folder.Items[i]; item.Taken && item.Stat.Size <= maxLearned && secret.IsTemplate(item.Path) {
			template := t.dir.ReadRules(item.Path)
			values = slices.DeleteFunc(values, func(value []byte) bool { return bytes.Contains(template, value) })
		}
	}
	return values
}
