package workspace

import (
	"os"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/tree"
)

func TestWhenASetUpIsDue(t *testing.T) {
	edit := func(path string) func(*Workspace, *protocol.Tools) {
		return func(w *Workspace, _ *protocol.Tools) { w.OutdateSetupFor(tree.Patch{{Path: path}}) }
	}
	for name, c := range map[string]struct {
		change func(*Workspace, *protocol.Tools)
		due    bool
	}{
		"nothing has changed":     {func(*Workspace, *protocol.Tools) {}, false},
		"there is none":           {func(_ *Workspace, tools *protocol.Tools) { tools.Setup = "" }, false},
		"another script":          {func(_ *Workspace, tools *protocol.Tools) { tools.Setup = "other" }, true},
		"other lockfiles":         {func(_ *Workspace, tools *protocol.Tools) { tools.Locks = "other" }, true},
		"an install at home":      {func(_ *Workspace, tools *protocol.Tools) { tools.Checkouts[0].Stamp = "other" }, true},
		"an edit to a source":     {edit("main.js"), false},
		"an edit to the manifest": {edit("package.json"), true},
		"its packages were removed": {
			func(w *Workspace, _ *protocol.Tools) { _ = os.RemoveAll(w.Root() + "/tree/node_modules/left-pad") }, true,
		},
	} {
		w := &Workspace{Dir: t.TempDir()}
		testbed.Write(t, w.Root(), map[string]string{"tree/node_modules/left-pad/index.js": "", "tree/node_modules/.cache/a": ""})
		tools := protocol.Tools{Setup: "npm ci", Locks: "locks", Checkouts: []protocol.Checkout{{Stamp: "stamp"}}}
		if !w.SetupDue(tools, "tree") {
			t.Fatal("it is not due in a new workspace")
		}
		if err := w.NoteSetup(tools, "tree"); err != nil {
			t.Fatal(err)
		}
		c.change(w, &tools)
		if got := w.SetupDue(tools, "tree"); got != c.due {
			t.Errorf("%s: due is %v", name, got)
		}
	}
}

func TestALockfileMismatchIsAChangeThatNeverLanded(t *testing.T) {
	for name, c := range map[string]struct {
		changed, nextLocks string
		want               bool
	}{
		"home has the old lockfile": {"package-lock.json", "old", true},
		"the change has landed":     {"package-lock.json", "new", false},
		"no lockfile was changed":   {"main.js", "old", false},
	} {
		w := &Workspace{Dir: t.TempDir()}
		w.NoteLockfiles(tree.Patch{{Path: c.changed}}, "old")
		if got := w.TakeLockfileMismatch(c.nextLocks); got != c.want || w.TakeLockfileMismatch(c.nextLocks) {
			t.Errorf("%s: got %v, want %v, and only once", name, got, c.want)
		}
	}
}
