package ignore_test

import (
	"testing"

	"github.com/ferry/ferry/internal/ignore"
)

// folded starts a chain of rules as git's core.ignoreCase would.
func folded(foldCase bool) *ignore.Rules {
	return (*ignore.Rules)(nil).With("", ignore.Folding{Case: foldCase}.Header())
}

func TestAHeaderFoldsAllLaterFiles(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	for _, c := range []struct {
		folding       ignore.Folding
		pattern, path string
		want          bool
	}{
		{ignore.Folding{}, "*.log", "A.LOG", false},
		{ignore.Folding{Case: true}, "*.log", "A.LOG", true},
		{ignore.Folding{Case: true}, composed, decomposed, false},
		{ignore.Folding{Unicode: true}, "*.log", "A.LOG", false},
		{ignore.Folding{Unicode: true}, composed, decomposed, true},
		{ignore.Folding{Unicode: true}, decomposed, composed, true},
		{ignore.Folding{Case: true, Unicode: true}, composed, "CAFE\u0301", false}, // git folds no É
		{ignore.Folding{Case: true, Unicode: true}, composed, "CAFe\u0301", true},
	} {
		rules := (*ignore.Rules)(nil).With("", c.folding.Header()).With("sub/", []byte(c.pattern))
		if got := rules.Ignores("sub/" + c.path); got != c.want {
			t.Errorf("%+v: %+q ignores %+q: %v, want %v", c.folding, c.pattern, c.path, got, c.want)
		}
	}
}
