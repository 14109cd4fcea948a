//go:build linux

package none

import (
	"fmt"
	"os"
	"testing"

	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/testbed"
)

func TestACommandGetsRealPaths(t *testing.T) {
	real := realPaths{"/workspace": "/state/w", "/.ferry": "/state/f"}
	asked := sandbox.Command{
		Args: []string{"/.ferry/ferry-node", "/workspace/a"},
		Env:  []string{"CERT=/.ferry/run/ca", "OTHER=/workspaces", "HOME=/workspace/home", "PATH=/workspace/bin"},
	}
	got := real.rewriteCommand(asked)
	const want = "/state/w [/state/f/ferry-node /workspace/a] " +
		"[CERT=/state/f/run/ca OTHER=/workspaces HOME=/workspace/home PATH=/workspace/bin]"
	if text := fmt.Sprintf("%s %s %s", got.Dir, got.Args, got.Env); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
	if asked.Args[0] != "/.ferry/ferry-node" || asked.Env[0] != "CERT=/.ferry/run/ca" {
		t.Errorf("the caller's command has become %+v", asked)
	}
}

func TestGitsSettingsAreRewrittenOnlyOnce(t *testing.T) {
	// The real folder lies under a usual path, so a second rewrite could nest it.
	real := realPaths{"/workspace": "/workspace/state/w", "/.ferry": "/workspace/state/f"}
	dir := t.TempDir()
	testbed.Write(t, dir, map[string]string{"objects/info/alternates": "/.ferry/history/objects\n/elsewhere\n"})
	for range 2 {
		err := real.rewriteGit([]string{dir})
		got, _ := os.ReadFile(dir + "/objects/info/alternates")
		if want := "/workspace/state/f/history/objects\n/elsewhere\n"; err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
