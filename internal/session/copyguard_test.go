package session

import (
	"testing"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/testbed"
)

func TestWhatACopyOfAFolderLeavesOut(t *testing.T) {
	root := paths.Resolve(t.TempDir())
	testbed.Write(t, root, map[string]string{".env": "A=1", "diary": "", "settings.py": "", "bare/HEAD": "", "plain": ""})
	run := &runs.Run{Record: runs.Record{Trees: []runs.Tree{{Base: runs.Snapshot{
		Root: root, Withheld: []runs.Withheld{{Path: "diary"}}, Masked: []runs.Withheld{{Path: "settings.py"}}, Hooks: []string{"hooks/"},
	}}}}}
	t.Setenv("HOME", t.TempDir())
	guard := newCopyGuard(t.TempDir(), run, root)
	for _, row := range []struct {
		name, link string
		isLeftOut  bool
	}{
		{"plain", "", false}, {"new/", "", false}, {"sub/.env", "", false}, {"link", "plain", false},
		{".env", "", true}, {"diary", "", true}, {"settings.py", "", true},
		{".git/config", "", true}, {".envrc", "", true}, {"hooks/pre-commit", "", true}, {"bare/config", "", true},
		{"link", "/etc", true}, {"link", "../out", true}, {"link", "sub/../..", true}, {"link", ".envrc", true},
	} {
		if why := guard.objection(row.name, row.link); (why != "") != row.isLeftOut {
			t.Errorf("%q (a link to %q): the objection is %q", row.name, row.link, why)
		}
	}
}
