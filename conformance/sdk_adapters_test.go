//go:build linux

package conformance

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/agentbed"
)

// frameworksProject is a copy of typescriptProject that has the frameworks too. The other lacks them, which shows that they are optional.
var frameworksProject = sync.OnceValues(func() (string, error) {
	const script = `umask 022
		mkdir "$2"
		cp -Rl ../sdk/typescript/node_modules "$2" 2>/dev/null || cp -Rf ../sdk/typescript/node_modules "$2"
		cp -R "$1" "$2/project"
		chmod -R a+rX "$2"`
	installed, err := typescriptProject()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(packagesDir, "frameworks")
	if out, err := exec.Command("sh", "-ec", script, "sh", installed, dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("copying the frameworks: %w\n%s", err, out)
	}
	return dir + "/project", nil
})

// passesAdapterTests runs a file of sdk/typescript/test/adapters. The world has no variable that would turn a framework's tracing on.
func (w *world) passesAdapterTests(name string) {
	w.Helper()
	node := testbed.Tools() + "/node-22/bin"
	if !state.Exists(node + "/node") {
		testbed.Missing(w, "Node 22, which scripts/test installs")
	}
	testbed.Program(w, "busybox")
	w.installTypeScript()
	project, err := frameworksProject()
	w.check(err)
	w.withPath(node).passesNodeTests(project + "/test/adapters/" + name + ".test.js")
}

// An adapter has no code for any one back end, so each is tried on another.
func TestAdaptersDriveTheirFrameworks(t *testing.T) {
	t.Parallel()
	for name, b := range map[string]backend{"openai-agents": inDocker, "deepagents": asUser, "sandcastle": overSSH} {
		t.Run(name, func(t *testing.T) {
			on(t, func(w *world) { w.passesAdapterTests(name) }, b)
		})
	}
}

func TestSandcastleRunsTheRealClaude(t *testing.T) {
	needRealAgents(t)
	w := newModelWorld(t, asUser)
	prompt := agentbed.Prompt(dumpSandbox + "git add dump; git commit -qm dump")
	w.with("MADE_UP_KEY="+madeUpKey, "MOCK_PROMPT="+prompt).passesAdapterTests("sandcastle-claude")
}
