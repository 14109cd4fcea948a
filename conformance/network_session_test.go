//go:build linux

package conformance

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

func TestSessionPortServesCommandsInTheBackground(t *testing.T) {
	everywhere(t, func(w *world) {
		w.addWeb()
		port, own, database := w.sparePort(), w.sparePort(), w.shouter()
		w.ferry("session", "up", "dev", "-p", own+":3001", "--forward", database).exits(0)
		defer w.ferry("session", "down", "dev")
		holder := w.start("ferry", "session", "port", "dev", port+":3000", "--json")
		holder.await(`{"address":"127.0.0.1:` + port + `","name":"dev"}`)
		w.ferry("session", "port", "dev", port).exits(85).says("in use")
		w.ferry("session", "exec", "dev", "-d", "--", "sh", "-c",
			"./web serve 3000; ./web say localhost:"+database+" done >said; ./web serve 3001").exits(0)
		for _, port := range []string{port, own} {
			w.eventually("an answer on port "+port, func() bool {
				answer, _ := shout(port, "hello")
				return answer == "HELLO"
			})
		}
		// An exec says nothing of the port that the holder has.
		if said := w.ferry("session", "exec", "dev", "--", "cat", "said").exits(0).prints("DONE\n").stderr; said != "" {
			w.Errorf("exec said %q", said)
		}
		if log := w.traffic("dev"); len(log) != 1 || log[0].Method != "FORWARD" {
			w.Errorf("the session's log has %+v", log)
		}
		w.check(holder.cmd.Process.Signal(os.Interrupt))
		holder.wait().exits(0)

		holder = w.start("ferry", "session", "port", "dev", port)
		holder.await("127.0.0.1:" + port)
		w.ferry("session", "down", "dev").exits(0)
		holder.wait().exits(2).says("no session")
	})
}

func TestASetUpGetsPackagesAndNoKey(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far")
	w.addWeb()
	testbed.Program(t, "npm")
	registry := w.site(greet)
	port, ca := w.secureSite(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header.Get("X-Key") == "made-up-token")
	})
	host, origin := "host.ferry.internal:"+port, "http://127.0.0.1:"+registry
	testbed.Write(t, w.home, map[string]string{
		".cargo/config.toml": "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nregistry = 'sparse+" + origin + "/'\n",
	})
	w = w.with("KEY=made-up-token", "npm_config_registry="+origin, "PIP_INDEX_URL="+origin, "GOPROXY="+origin, "GOSUMDB=off")
	try := `./web get ` + origin + `/package 2>/dev/null || echo no registry; ./web get https://` + host +
		` "X-Key: $KEY" 2>/dev/null || echo no API`
	flags := []string{"--key", "KEY@" + host, "--upstream-ca", ca, "--setup", "{ " + try + "; } >~/setup"}
	const want = "200 hello /package\nno API\nno registry\n200 true\n"
	w.run("cat ~/setup; "+try, flags...).exits(0).prints(want)

	w.ferry(append([]string{"session", "up", "dev", "--fresh"}, flags...)...).exits(0)
	defer w.ferry("session", "down", "dev")
	w.ferry("session", "exec", "dev", "--", "sh", "-c", "cat ~/setup; "+try).exits(0).prints(want)
}
