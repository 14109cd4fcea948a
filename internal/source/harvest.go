package source

import (
	"bytes"
	"slices"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/tree"
)

// maxHarvested is the size of the largest file that is taken for a list of logins, and not for data.
const maxHarvested = 256 << 10

// harvest tells the ledger the values in the files that are secrets by their
// names. They are then masked in any near copy, however that is named or laid out.
func (t *taking) harvest() {
	for i := range t.files {
		f := &t.files[i]
		if f.Mark&markHarvested != 0 || !f.Stat.GitMode().IsFile() || f.Stat.Size == 0 || f.Stat.Size > maxHarvested {
			continue
		}
		f.Mark |= markHarvested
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
func (t *taking) withoutDefaults(path string, values [][]byte) [][]byte {
	folder := t.cache.Find(tree.Parent(path))
	for i := 0; folder != nil && i < len(folder.Items); i++ {
		if item := &folder.Items[i]; item.Taken && item.Stat.Size <= maxHarvested && secret.IsTemplate(item.Path) {
			template := t.dir.ReadRules(item.Path)
			values = slices.DeleteFunc(values, func(value []byte) bool { return bytes.Contains(template, value) })
		}
	}
	return values
}
