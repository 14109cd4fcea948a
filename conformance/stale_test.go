//go:build linux

package conformance

import (
	"testing"

	"github.com/ferry/ferry/internal/testbed/enginebed"
)

func TestAnImageFollowsItsBaseAndASetUpItsScript(t *testing.T) {
	on(t, func(w *world) {
		derive := func(word string) string {
			w.deriveImage(enginebed.Busybox, "echo "+word+" >/base")
			return w.sh(`printf %s "$FERRY_IMAGE"`)
		}
		base := derive("one")
		w.writeFiles(map[string]string{
			".devcontainer.json": `{"build": {"dockerfile": "Dockerfile"}, "postCreateCommand": "sh ./create.sh"}`,
			"Dockerfile":         "ARG BASE=" + base + "\nFROM ${BASE}\nRUN cp /base /built\n",
			"create.sh":          "echo first >~/made\n",
		})
		w.commit("")
		run := func() outcome { return w.run("cat /built ~/made", "--devcontainer").exits(0) }
		run().prints("one\nfirst\n")
		w.sh("echo 'echo second >~/made' >create.sh")
		run().prints("one\nsecond\n").saysNo("building")

		_, err := w.engine.Call("tag", derive("two"), base)
		w.check(err)
		run().prints("two\nsecond\n").says("building")
		run().saysNo("building")
	}, inDocker, onVolume)
}
