// Package secret decides which files stay home, and which may not come home
// unasked. It holds rules and pure functions, and reads only what it is handed.
//
// A name raises suspicion, and only positive evidence in the content clears it.
// Bytes that are not committed are also searched for keys and tokens, under any
// name. docs/secrets.md lists the rules and what they miss.
package secret

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/ferry/ferry/internal/ignore"
)

// Version changes whenever the built-in rules do, so that remembered verdicts lapse.
const Version = 2

// Rules is the built-in rules plus the user's globs. It is safe for concurrent use.
type Rules struct {
	names           *nameIndex
	withhold, allow *ignore.Rules
	// exceptions are the paths that allow spells out and withhold does not.
	exceptions map[string]bool
	// places are the full paths of the tree's folder, each ending in a slash.
	places      []string
	fingerprint string
}

// New takes the user's globs, in gitignore syntax. allow beats the built-in rules.
//
// Between the user's own two, withhold wins: a file withheld by mistake is
// named and can be sent next time, but one sent by mistake cannot be called
// back. The exception leaves no room for a mistake: an allow that spells out a
// file's whole path beats a withhold that does not.
func New(withhold, allow []string) *Rules {
	exceptions := map[string]bool{}
	for _, glob := range allow {
		exceptions[fromRoot(glob)] = true
	}
	for _, glob := range withhold {
		if !strings.HasPrefix(glob, "!") {
			delete(exceptions, fromRoot(glob))
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %q %q", Version, withhold, allow))
	return &Rules{
		names:       builtInNames(),
		withhold:    ignore.Globs(withhold),
		allow:       ignore.Globs(allow),
		exceptions:  exceptions,
		fingerprint: hex.EncodeToString(sum[:]),
	}
}

func fromRoot(glob string) string {
	return strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
}

// Fingerprint is in hex, and differs between two Rules whenever a verdict could.
func (r *Rules) Fingerprint() string { return r.fingerprint }

// Allowed reports whether the user lets path through, whatever it holds.
func (r *Rules) Allowed(path string) bool {
	return r.allow.Covers(path) && (r.exceptions[path] || !r.withhold.Covers(path))
}

// Suspect reports, by name alone, whether Judge must see the file even when it
// is committed. It does not allocate, unless the rules come from Under.
func (r *Rules) Suspect(path string) bool { return r.Listed(path) && !r.Allowed(path) }

// Listed is Suspect as it would be if the user allowed nothing.
func (r *Rules) Listed(path string) bool { return r.nameRule(path) != nil || r.withhold.Covers(path) }

// File is one version of a regular file.
type File struct {
	Path string
	// Committed says that Content is a blob of the repository's history.
	Committed bool
	Content   io.Reader
	// Known, if not nil, is the committed version of an edited file. A key or
	// token that stands there too is no new secret. It is read only after a find.
	Known io.Reader
}

// A Verdict says why a file is withheld. With the zero Verdict, it travels.
type Verdict struct {
	// Rule is short text for people. It never holds the file's bytes.
	Rule string
	// Line counts from 1, and is set for a find in the content.
	Line int
	// Named says that the file is a secret by its name or by the user's glob,
	// so that its blob is to be withheld under every name.
	Named bool
}

// Judge decides one file, of any size, in bounded memory. It may leave Content
// partly read. An error is one of the readers', and the file is then not cleared.
func (r *Rules) Judge(f File) (Verdict, error) {
	if r.Allowed(f.Path) {
		return Verdict{}, nil
	}
	if glob, ok := r.withhold.Pattern(f.Path); ok {
		return Verdict{Rule: "--withhold " + glob, Named: true}, nil
	}
	if rule := r.nameRule(f.Path); rule != nil {
		return judgeNamed(rule, f)
	}
	if f.Committed {
		return Verdict{}, nil
	}
	return scan(f.Content, f.Known)
}

// maxCleared bounds what is read to clear a name. A bundle of every public
// root certificate is a tenth of it.
const maxCleared = 4 << 20

func judgeNamed(rule *nameRule, f File) (Verdict, error) {
	if rule.fixtures.include(f.Path) {
		if f.Committed && rule.fixtures == keyFixtures {
			return Verdict{}, nil
		}
		if f.Committed {
			return scanNamed(f.Content)
		}
		if f.Known != nil && rule.fixtures == keyFixtures {
			return judgeEditedFixture(rule, f)
		}
	}
	head, err := io.ReadAll(io.LimitReader(f.Content, maxCleared))
	if err != nil {
		return Verdict{}, err
	}
	if !rule.clears(f.Path, head) {
		return rule.verdict(), nil
	}
	return scanNamed(io.MultiReader(bytes.NewReader(head), f.Content))
}

// scanNamed has the last word on a name that seems cleared. What the committed
// version holds is no excuse here, since that version is itself withheld for it.
func scanNamed(content io.Reader) (Verdict, error) {
	verdict, err := scan(content, nil)
	verdict.Named = verdict.Rule != ""
	return verdict, err
}

// judgeEditedFixture lets a test key travel while it holds only keys that are
// committed. One in which the scan sees nothing is judged as any other key file.
func judgeEditedFixture(rule *nameRule, f File) (Verdict, error) {
	head, err := io.ReadAll(io.LimitReader(f.Content, maxCleared))
	if err != nil {
		return Verdict{}, err
	}
	if passesScan(head) && !rule.clears(f.Path, head) {
		return rule.verdict(), nil
	}
	return scan(io.MultiReader(bytes.NewReader(head), f.Content), f.Known)
}

// ClearsAsTemplate reports whether path is a template's name and content passes
// the content scan. A template that the user withholds clears nothing.
func (r *Rules) ClearsAsTemplate(path string, content []byte) bool {
	if !IsTemplate(path) {
		return false
	}
	verdict, err := r.Judge(File{Path: path, Content: bytes.NewReader(content)})
	return err == nil && verdict == Verdict{} && passesScan(content)
}
