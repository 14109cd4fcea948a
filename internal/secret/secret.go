// Package secret decides which files must stay at home, and which may not be changed there without the user's
// consent. It holds rules and pure functions, and reads only the content that it is given.
//
// A file's name can make it suspect, and only positive evidence in its content clears it. All content is also
// searched for keys, tokens and passwords, which are masked if the rest of the file may be sent.
// docs/reference/secret-rules.md lists the rules.
package secret

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/ferry/ferry/internal/ignore"
)

// Version changes whenever the built-in rules do, so that cached verdicts are discarded.
const Version = 3

// Rules is the built-in rules plus the user's globs. It is safe for concurrent use.
type Rules struct {
	names           *nameIndex
	withhold, allow *ignore.Rules
	// exceptions are the paths that an allow glob spells out in full and no withhold glob does.
	exceptions map[string]bool
	// places are the full paths of the tree's folder, each ending in a slash.
	places      []string
	fingerprint string
}

// New takes the user's globs, in gitignore syntax. allow overrides the built-in rules.
//
// Where both of the user's lists match, withhold wins: a file that is withheld by mistake is reported and can be
// sent next time, but one that is sent by mistake cannot be called back. There is one exception, which leaves no
// room for a mistake: an allow glob that spells out a file's whole path overrides a withhold glob that does not.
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
		withhold:    ignore.Withholding(withhold),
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

// Suspect reports, by name alone, whether the file may be a secret as a whole.
// It does not allocate, unless the rules come from Under.
func (r *Rules) Suspect(path string) bool { return r.Listed(path) && !r.Allowed(path) }

// Listed is Suspect as it would be if the user allowed nothing.
func (r *Rules) Listed(path string) bool { return r.nameRule(path) != nil || r.withhold.Covers(path) }
