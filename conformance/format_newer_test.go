//go:build linux

package conformance

import (
	"os"
	"path/filepath"
	"testing"
)

// at returns the world as seen from a folder that is given by its full path.
func (w *world) at(dir string) *world {
	moved := *w
	moved.dir = dir
	return &moved
}

func TestNoVerbWritesToAHomeOfANewerFormat(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit("printf '[run]\\nhold = true\\n' >.ferry.toml")
	w.run("touch made").exits(0)
	w.awaitQuietNode()
	w.sh("echo 2 >$FERRY_HOME/format")
	w.at(w.base).untouched(func() {
		for _, args := range [][]string{
			{"run", "true"}, {"run", "-n", "2", "true"}, {"plan"}, {"ls"}, {"show"}, {"logs"}, {"wait"},
			{"attach"}, {"stop"}, {"diff"}, {"apply"}, {"undo"}, {"drop"},
			{"traffic"}, {"trust"}, {"gc", "--max-age", "0"}, {"doctor"}, {"nodes"},
			{"session", "up", "dev"}, {"session", "ls"}, {"session", "down", "dev"},
		} {
			w.ferry(args...).exits(85).says(`format "2"`, "upgrade ferry")
		}
		w.serveMCP().refuses("list", nil, "upgrade ferry")
		w.ferry("__complete", "show", "").exits(0)
	})
}

// awaitQuietNode returns once no supervisor is tidying up.
func (w *world) awaitQuietNode() {
	for _, run := range w.globOnNode("node/runs/*") {
		w.check(w.command("flock", run, "true").Run())
	}
}

func TestNothingIsWrittenToANodeOfANewerFormat(t *testing.T) {
	on(t, func(w *world) {
		w.commit("")
		w.run("true").exits(0)
		w.awaitQuietNode()
		w.check(os.WriteFile(filepath.Join(w.nodeDir, "format"), []byte("2\n"), 0o600))
		refused := func() {
			w.run("touch ran").exits(85).says("far", "format", "nothing was changed", "upgrade ferry")
			w.ferry("gc", "--max-age", "0")
			if node := w.fleet()["far"]; node.Reachable {
				t.Errorf("the node counts as usable: %+v", node)
			}
		}
		w.at(w.nodeDir).untouched(refused)
		// The newer ferry has cleaned this one's program away, and no upload may put it back.
		w.check(os.RemoveAll(filepath.Join(w.nodeDir, "bin")))
		w.at(w.nodeDir).untouched(refused)
		w.lacks("ran")
	}, overSSH)
}
