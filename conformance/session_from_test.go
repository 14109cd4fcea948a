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
	first := decode[ferry.Session](w.up("--from", "last", "--json"))
	if again := decode[ferry.Session](w.up("--from", "last", "--json")); !again.Reused || again.ID != first.ID {
		t.Errorf("the second up gave %+v", again)
	}
	w.exec("cat file").exits(0).prints("two\n")
}
