//go:build linux

package conformance

import (
	"os"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// withFeatures puts the devcontainer CLI on the PATH. It asks its makers' server for advisories, so it gets no network.
func (w *world) withFeatures() *world {
	w.Helper()
	cli := testbed.Tools() + "/devcontainer/node_modules/.bin/devcontainer"
	if _, err := os.Stat(cli); err != nil {
		testbed.Missing(w, "the devcontainer CLI, which scripts/test installs")
	}
	testbed.Write(w, w.base+"/bin", map[string]string{"devcontainer": "#!/bin/sh\nexec unshare --net " + cli + ` "$@"` + "\n"})
	w.check(os.Chmod(w.base+"/bin/devcontainer", 0o755))
	return w.withPath(w.base + "/bin")
}

func TestPromise5AFeatureReachesNoFileOrVariableOfTheNodes(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Tools))
		w.writeFiles(map[string]string{
			".devcontainer/Dockerfile": "FROM " + string(enginebed.Tools) + "\nCOPY note /\n" +
				`LABEL devcontainer.metadata='[{"remoteUser": "${localEnv:MINE:nobody}"}]'`,
			".devcontainer/note":                            "copied\n",
			".devcontainer/greet/devcontainer-feature.json": `{"id": "greet", "version": "1.0.0", "postCreateCommand": "true"}`,
			".devcontainer/greet/install.sh":                "#!/bin/sh\necho \"for $_REMOTE_USER\" >>/note\n",
			".devcontainer/devcontainer.json":               `{"build": {"dockerfile": "Dockerfile"}, "features": {"./greet": {}}}`,
		})
		w.commit("")
		w.env = append(w.env, "MINE=private")
		w = w.withFeatures()

		// The CLI writes these two files.
		for _, name := range []string{"greet/devcontainer-features-install.sh", "devcontainer-lock.json"} {
			w.sh("echo {} >../mine; ln -s " + w.dir + "/../mine .devcontainer/" + name)
			outcome := w.run("true", "--devcontainer")
			w.has("../mine", "{}\n")
			outcome.exits(85).says(name, "symlink")
			w.sh("rm .devcontainer/" + name)
		}

		w.run("cat /note; echo theirs >.devcontainer/note", "--devcontainer").exits(0).prints("copied\nfor nobody\n").
			says("label devcontainer.metadata: remoteUser, postCreateCommand")
		// A feature can run what the Dockerfile has copied last.
		w.run("true", "--devcontainer").exits(85).says(`has changed ".devcontainer/note"`)
	}, inDockerAsRoot)
}
