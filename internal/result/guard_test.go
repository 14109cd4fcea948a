package result

import (
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/tree"
)

func TestWhatALandingLeavesOut(t *testing.T) {
	s := newScene(t)
	testbed.Write(t, s.root, map[string]string{".gitignore": "*.log\n", "mine.log": "", "bare/HEAD": "ref: refs/heads/main\n"})
	s.Trees[0].base.Hooks = []string{"tools/hooks/"}
	dir, err := tree.OpenDir(s.root)
	must(t, err)
	defer dir.Close()
	const lands = protocol.NoteKind("")
	for _, c := range []struct {
		path, content string
		flags         uint8
		// unnamed is what becomes of the new file by default, and named if the user gives its path.
		unnamed, named protocol.NoteKind
	}{
		{"plain", "", 0, lands, lands},
		{"private", "", protocol.Closed, lands, lands},
		{"sub/config", "", 0, lands, lands},
		{"tools/hooks-notes", "", 0, lands, lands},

		{".envrc", "", 0, protocol.Protected, lands},
		{"bare/config", "", 0, protocol.Protected, lands},
		{"bare/Hooks/post-checkout", "", 0, protocol.Protected, lands},
		{"Tools/hooks/pre-commit", "", 0, protocol.Protected, lands},
		{"tools", "", 0, protocol.Protected, lands},

		{"new.log", "", 0, protocol.Ignored, lands},
		{"hidden", "", protocol.Hidden, protocol.Ignored, lands},
		{"leftover", "", protocol.Leftover, protocol.Ignored, lands},

		{"mine.log", "", 0, protocol.Forbidden, protocol.Forbidden},
		{".env", "", 0, protocol.Forbidden, protocol.Forbidden},
		{"sub/.GIT/config", "", 0, protocol.Forbidden, protocol.Forbidden},
		{"copy", protocol.StandIn, 0, protocol.Forbidden, protocol.Forbidden},
	} {
		change := tree.Change{Path: c.path, New: tree.Version{Mode: object.File, Flags: c.flags, ID: entry(c.path, c.content).ID}}
		judge := func(how How, named ...string) protocol.NoteKind {
			kept, out, err := s.landingGuard(t.Context(), s.Trees[0], dir, how, setOf(named)).split([]tree.Change{change})
			if err != nil || len(kept)+len(out) != 1 {
				t.Fatalf("%q: kept %v, left out %v (%v)", c.path, kept, out, err)
			}
			if len(kept) == 1 {
				return lands
			}
			return out[0].Kind
		}
		if got := judge(How{}); got != c.unnamed {
			t.Errorf("%q: got %q, want %q", c.path, got, c.unnamed)
		}
		if got := judge(How{}, c.path); got != c.named {
			t.Errorf("%q by name: got %q, want %q", c.path, got, c.named)
		}
		if got := judge(How{Guarded: true}, c.path); got != c.unnamed {
			t.Errorf("%q by name, from a caller who is not trusted: got %q, want %q", c.path, got, c.unnamed)
		}
	}
}
