package session

import (
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
)

// A change that starts with "-" revokes. The session's agent has the host api.
func TestTheRulesThatALaterUpMustGive(t *testing.T) {
	for _, c := range []struct{ given, changes, want string }{
		{"", "a", "a"},
		{"", "a -a", ""},
		{"a b", "-a", "b"},
		{"a", "-a a", "a"},
		{"", "-a a", "a"},
		{"public", "-a", "public;except a"},
		{"", "-api", "except api"},
		{"", "-api api", ""},
		{"a", "none", "none"},
		{"a", "none api", "none;api"},
	} {
		var changes []protocol.RuleChange
		for text := range strings.FieldsSeq(c.changes) {
			rule, revoked := strings.CutPrefix(text, "-")
			changes = append(changes, protocol.RuleChange{Rule: rule, Revoked: revoked})
		}
		if got := strings.Join(slices.Compact(rulesNow(strings.Fields(c.given), []string{"api"}, changes)), ";"); got != c.want {
			t.Errorf("%q and then %q: got %q, want %q", c.given, c.changes, got, c.want)
		}
	}
}
