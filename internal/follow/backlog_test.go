package follow

import (
	"strings"
	"testing"
)

func TestABacklogAsksTheTerminalNothing(t *testing.T) {
	for name, c := range map[string]struct {
		earlier, later, want string
		isCut                bool
	}{
		"text and colours pass":       {earlier: "a\x1b[31mb\x1b[2J\x1b]0;title\x07", want: "a\x1b[31mb\x1b[2J\x1b]0;title\x07"},
		"the cursor's place":          {earlier: "a\x1b[6nb", want: "ab"},
		"the terminal's kind":         {earlier: "\x1b[c\x1b[>c\x1b[>0q\x1b[?u\x1b[?2026$p\x1b[18t$ ", want: "$ "},
		"its colours":                 {earlier: "\x1b]11;?\x07\x1b]4;1;?\x1b\\\x1bP+q544e\x1b\\$ ", want: "$ "},
		"the clipboard":               {earlier: "\x1b]52;c;c2VjcmV0\x07$ ", want: "$ "},
		"a new question passes":       {earlier: "\x1b[6n", later: "\x1b[6n", want: "\x1b[6n"},
		"half a sequence is left out": {earlier: "1;31mred\nnext", isCut: true, want: "\nnext"},
		"nothing was written":         {later: "\x1b[c", want: "\x1b[c"},
	} {
		all := c.earlier + c.later
		for _, size := range []int{1, 3, len(all)} {
			var shown strings.Builder
			b := &backlog{to: &shown, missing: len(c.earlier), isCut: c.isCut}
			for rest := all; rest != ""; rest = rest[min(size, len(rest)):] {
				_, _ = b.Write([]byte(rest[:min(size, len(rest))]))
			}
			if shown.String() != c.want {
				t.Errorf("%s, in writes of %d: got %q, want %q", name, size, shown.String(), c.want)
			}
		}
	}
}
