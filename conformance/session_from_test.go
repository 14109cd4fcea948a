//go:build linux

package conformance

import (
	"testing"

	"github.com/ferry/ferry"
)

func TestASessionFromTheLastRunIsReused(t *testing.T) {
	w := locally(t)
	w.commit("echo one >file")
	w.run("echo two >file", "--hold").exits(0)
	w.up("--from", "last").exits(0)
	first := w.last().ID
	w.up("--from", "last").exits(0)
	if sessions := decode[[]ferry.Session](w.ferry("session", "ls", "--json")); len(sessions) != 1 || sessions[0].ID != first {
		t.Errorf("after the second up, the sessions are %+v, want only %s", sessions, first)
	}
	w.exec("cat file").exits(0).prints("two\n")
}
