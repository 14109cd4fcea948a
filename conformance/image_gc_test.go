//go:build linux

package conformance

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed/enginebed"
)

func TestGCRemovesABuiltImageThatNoRunHasNeeded(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		mark := strings.ToLower(rand.Text())
		w.commit("printf 'FROM " + string(enginebed.Busybox) + "\\nLABEL mark=" + mark + "\\n' >Dockerfile")
		isThere := func(want bool) {
			w.Helper()
			list, err := w.engine.Call("images", "--quiet", "--filter", "label=mark="+mark)
			if w.check(err); (list != "") != want {
				w.Errorf("the engine has the built images %q", list)
			}
		}
		w.ferry("session", "up", "dev", "--build", "Dockerfile").exits(0)
		w.ferry("gc", "--max-age", "0s").exits(0)
		w.ferry("session", "down", "dev").exits(0)
		w.ferry("gc").exits(0)
		isThere(true)
		w.eventually("the session's container has gone", func() bool { return len(w.containers("label=mark="+mark)) == 0 })
		w.ferry("gc", "--max-age", "0s").exits(0)
		isThere(false)
	}, inDocker, onVolume)
}
