package secret

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/leakbed"
)

// Gitleaks passes over whatever holds a placeholder's word, even if the rest of the secret stands beside it.
// So the test also looks for the secret's own bytes.
func TestGitleaksFindsNothingInWhatTravels(t *testing.T) {
	rules := New(nil, nil)
	sent := map[string]string{}
	for _, sample := range slices.Concat(leakbed.Samples(t, 1, 3)...) {
		for _, standing := range standings {
			ruling := rules.Examine(sample.Path, standing, []byte(sample.Text))
			if ruling.Rule != "" {
				continue
			}
			text := masked(sample.Text, ruling.Finds)
			if strings.Contains(text, sample.Core[len(sample.Core)-6:]) {
				t.Errorf("%s, standing %d: %q travels as %q", sample.Rule, standing, sample.Text, text)
				continue
			}
			if v := judge(rules, sample.Path, text, Uncommitted); v != (Verdict{}) {
				t.Errorf("%s: %q is found again: %+v", sample.Rule, text, v)
			}
			sent[fmt.Sprint(standing, "/", sample.Path)] = text
		}
	}
	dir := t.TempDir()
	testbed.Write(t, dir, sent)
	for _, leak := range leakbed.Scan(t, dir) {
		t.Errorf("gitleaks finds %s in %q", leak.Rule, sent[leak.File])
	}
}
