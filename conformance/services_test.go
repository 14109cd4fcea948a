//go:build linux

package conformance

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// besideDocker has the command in the built-in sandbox, on a node that has an engine.
var besideDocker = backend{name: "user-with-docker", traits: localTraits, setUp: func(w *world) {
	testbed.UserNamespaces(w)
	w.useEngine(docker, ordinaryUID)
	w.env = append(w.env, "FERRY_SANDBOX=", "FERRY_IMAGE=")
}}

const withServices = "--services=compose.yaml"

// writesFile returns the script that makes a file.
func writesFile(name, content string) string {
	return fmt.Sprintf("cat >%s <<'END'\n%s\nEND\n", name, content)
}

// serviceVolumes lists the volumes that the world's containers have.
func (w *world) serviceVolumes() []string {
	w.Helper()
	const format = "{{range .Mounts}}{{.Name}} {{end}}"
	list, err := w.engine.Call(append([]string{"inspect", "--format", format}, w.containers("label=ferry.service")...)...)
	w.check(err)
	return strings.Fields(list)
}

func (w *world) awaitNoServices(volumes []string) {
	w.Helper()
	w.eventually("no service is left", func() bool {
		list, err := w.engine.Call("volume", "ls", "--quiet")
		w.check(err)
		isLeft := func(volume string) bool { return strings.Contains(list, volume) }
		return len(w.containers("label=ferry.service")) == 0 && !slices.ContainsFunc(volumes, isLeft)
	})
}

func TestFourRunsEachHaveTheirOwnPostgres(t *testing.T) {
	on(t, func(w *world) {
		if enginebed.PostgresBin() == "" {
			testbed.Missing(w, "Debian's postgresql")
		}
		w.check(w.engine.Image(enginebed.Postgres))
		w.commit("mkdir sql; echo 'create table seen (run int)' >sql/1.sql\n" + writesFile("compose.yaml", `services:
  db:
    image: localhost/postgres
    ports: ["5432:5432"]
    environment: {POSTGRES_PASSWORD: postgres}
    volumes: ["./sql:/docker-entrypoint-initdb.d:ro", "shared:/one", "shared:/two"]
    healthcheck: {test: [CMD, pg_isready, -h, localhost]}
volumes: {shared: }`))
		psql := "PGPASSWORD=postgres " + enginebed.PostgresBin() + "/psql -X -w -U postgres -Atq"
		wrongPassword := strings.Replace(psql, "=postgres", "=wrong", 1) + " -h db -c '' 2>&1 | grep -q 'authentication failed'"
		var runs []*process
		for i := range 4 {
			runs = append(runs, w.start(runArgs(fmt.Sprintf(`%[1]s -h localhost -c 'insert into seen values (%[2]d)'
				echo written; read go
				%[1]s -h db -c 'select run from seen'
				%[3]s
				echo checked; cat`, psql, i, wrongPassword), []string{withServices})...))
		}
		for _, p := range runs {
			p.await("written")
		}
		for i, p := range runs {
			_, _ = fmt.Fprintln(p.stdin)
			if seen, _ := p.stdout.ReadString('\n'); seen != fmt.Sprintln(i) {
				w.Errorf("run %d finds %q in its database", i, seen)
			}
			p.await("checked")
		}
		containers, volumes := w.containers("label=ferry.service"), w.serviceVolumes()
		if len(containers) != 4 || len(volumes) != 12 {
			w.Fatalf("the four runs have the containers %q and the volumes %q", containers, volumes)
		}
		runs[0].wait().exits(0)
		left := w.containers("label=ferry.service")
		if len(left) != 3 {
			w.Fatalf("after one run's end, these are left: %q", left)
		}

		// A container that is paused cannot end itself.
		_, err := w.engine.Call("pause", left[0])
		w.check(err)
		w.killSupervisors()
		for _, p := range runs[1:] {
			p.wait()
		}
		w.eventually("the others have ended themselves", func() bool { return len(w.containers("label=ferry.service")) == 1 })
		w.ferry("gc").exits(0)
		w.awaitNoServices(volumes)
		if folders := w.globOnNode(everyRun + "/services"); len(folders) > 0 {
			w.Errorf("%q are left", folders)
		}
	}, besideDocker)
}

func TestServicesWorkTogetherAndReachOnlyTheProxy(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		w.check(w.engine.Image(enginebed.App))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "outside") }))
		defer server.Close()
		outside := strings.Replace(server.URL, "127.0.0.1", "host.ferry.internal", 1)
		w.commit("mkdir site; echo first >site/page; ln -s site link\n" + writesFile("compose.yaml", `services:
  seed:
    image: localhost/busybox
    command: sh -c 'echo "$$WORD,$$AT_HOME" >/www/seeded; chmod 777 /www'
    environment: [WORD, AT_HOME]
    volumes: ["www:/www"]
  web:
    image: localhost/busybox
    # It fails once.
    command: sh -c '[ -e /again ] || { touch /again; exit 1; }; cp /www/seeded /www/up; echo serving; exec httpd -f -h /www'
    restart: on-failure
    ports: ["8080:80"]
    volumes: ["www:/www", "./link:/www/site:ro"]
    depends_on: {seed: {condition: service_completed_successfully}}
    healthcheck: {test: "wget -qO- http://web/up"}
  probe:
    image: localhost/app
    entrypoint: [sh, /probe]
    configs: [probe]
    volumes: ["www:/www", "./site:/site"]
    depends_on: {web: {condition: service_healthy}}
    healthcheck: {test: [CMD, test, -e, /www/report]}
volumes: {www: }
configs:
  probe:
    content: |
      exec 3>&1 >/www/part
      id -un; echo $$GREETING; grep CapEff /proc/self/status; ls /sys/class/net | grep -c eth
      wget -qO- http://web/up
      wget -qO- http://blocked.example.test || echo blocked
      touch /site/made || echo read-only
      mv /www/part /www/report
      until wget -qO /www/called http://host.docker.internal:7000/page; do sleep 0.1; done
      wget -qO- `+outside+` >>/www/called
      echo farewell >&3; exit 3`))
		const script = `get() { busybox wget -qO- "$1"; }
			get http://web/report
			unset http_proxy
			echo second >site/page; get http://web/site/page
			get http://localhost:8080/up
			cat /.ferry/run/services/web.log
			busybox httpd -p 127.0.0.1:7000 -h site
			until grep -q farewell /.ferry/run/services/probe.log; do sleep 0.1; done
			get http://web/called
			# This connection waits for as long as the service may yet listen.
			get http://probe 2>/dev/null || true`
		flags := []string{withServices, "-e", "WORD=passed", "--net", strings.TrimPrefix(outside, "http://")}
		w.with("AT_HOME=leaked").run(script, flags...).exits(0).
			prints("app\nahoy\nCapEff:\t0000000000000000\n0\npassed,\nblocked\nread-only\nsecond\npassed,\nserving\nsecond\noutside\n").
			says("count as empty", "cannot write to site", `the service probe has ended with exit code 3`, "blocked.example.test")
		w.has("site/page", "second\n")
		w.awaitNoServices(nil)
	}, besideDocker, inRootlessPodman, onVolume)
}

func TestAServiceThatFailsKeepsTheCommandFromStarting(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		w.commit(writesFile("compose.yaml", `services:
  db: {image: localhost/busybox, command: '${RUN}', healthcheck: {test: '${CHECK}'}}`) +
			writesFile("quick.yaml", "services: {db: {healthcheck: {interval: 10ms}}}"))
		w.run("touch ran", withServices, "-e", "RUN=sh -c 'echo no disk; exit 7'", "-e", "CHECK=false").exits(84).
			says(`the service db has ended with exit code 7; its last words: "no disk"`)
		w.run("touch ran", withServices, "--services=quick.yaml", "-e", "RUN=sleep 1000", "-e", "CHECK=echo not yet; false").exits(84).
			says("the service db is not healthy", `its check said: "not yet"`)
		w.lacks("ran")
		w.awaitNoServices(nil)
	}, inDocker)
}

func TestASessionKeepsItsServices(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		w.commit("mkdir site; echo shown >site/page\n" + writesFile("compose.yaml",
			"services: {web: {image: localhost/busybox, command: httpd -f -h /www, volumes: ['./site:/www:ro']}}"))
		private := filepath.Join(w.base, "private")
		w.check(os.Mkdir(private, 0o755))
		// The services start empty, so a workspace that is set up is set up again.
		flags := []string{withServices, "--setup", "busybox wget -qO- http://web/page >&2"}
		w.run("true", flags...).exits(0).says("shown")
		w.ferry(append([]string{"session", "up", "work"}, flags...)...).exits(0).says("shown")
		w.ferry("session", "fork", "work", "copy").exits(0).says("services have started anew")
		w.ferry("session", "exec", "copy", "--", "sh", "-c", "echo forked >site/page; busybox wget -qO- http://web/page").prints("forked\n")
		w.ferry("session", "exec", "work", "--", "sh", "-c", "busybox wget -qO- http://web/page; mv site old; ln -s "+private+" site").
			prints("shown\n")
		w.ferry("session", "fork", "work", "linked").exits(85).says("behind a symlink")
		w.ferry("session", "down", "copy").exits(0)
		w.ferry("session", "down", "work").exits(0)
		w.awaitNoServices(nil)
	}, besideDocker)
}

func TestMountsInsideAServicesBindLeaveTheCheckoutAlone(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		mounting := func(inner string) string {
			return writesFile("compose.yaml",
				"services: {web: {image: localhost/busybox, command: httpd -f -h /www, volumes: ['./site:/www:ro', "+inner+"]}}")
		}
		w.commit("mkdir -p site/v1 shared; touch site/v1/index; ln -s v1 site/current; echo inner >shared/page\n" +
			mounting("'./shared:/www/more/shared:ro', /www/cache"))
		const get = "busybox wget -qO- http://web/more/shared/page"
		w.run(get, withServices, "--check", get+" >&2; echo checked >&2").exits(0).prints("inner\n").says("checked")
		w.lacks("site/more")
		w.run(get+" >got", withServices, "-n", "2", "--check", get).exits(0)
		w.run("echo work >site/cache/kept", withServices).exits(0)
		w.has("site/cache/kept", "work\n")
		w.lacks("site/more")

		w.commit(mounting("'./shared/page:/www/absent:ro'"))
		w.run("true", withServices).exits(85).says("mounts a file at /www/absent", "--stand-in")
		// The engine cannot make this mount point, and the symlink must not make way for it.
		w.commit(mounting("/www/current/cache"))
		w.run("true", withServices).exits(84).says("/www/current/cache")
		w.run("true").exits(0)
		w.commit(mounting(""))
		w.run("true", withServices).exits(0)
		w.lacks("site/more")
		w.awaitNoServices(nil)
	}, besideDocker)
}

func TestADevContainersOtherServicesAreBuiltAndStarted(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		registry, err := w.engine.Registry()
		w.check(err)
		absent, err := registry.Push(enginebed.Busybox, "service:pulled")
		w.check(err)
		w.commit("mkdir .devcontainer web; echo built >web/page\n" +
			writesFile("web/Dockerfile", "FROM localhost/busybox\nCOPY page /www/\nEXPOSE 8000\nCMD httpd -f -p 8000 -h /www") +
			writesFile(".devcontainer/devcontainer.json", `{"dockerComposeFile": "compose.yaml", "service": "app",
				"runServices": ["web", "pulled"], "containerEnv": {"SHOWN": "/bin"}}`) +
			writesFile(".devcontainer/compose.yaml", `services:
  app: {image: localhost/busybox, network_mode: "service:web", volumes: ["../..:/workspaces"]}
  web: {build: ../web}
  pulled: {image: "`+absent+`", command: "httpd -f -h ${SHOWN:-/etc}"}
  idle: {image: localhost/absent, privileged: true}`))
		w.run("unset http_proxy; wget -qO- web:8000/page localhost:8000/page\n"+
			"wget -qO- pulled/resolv.conf; echo 'RUN true' >>web/Dockerfile", "--devcontainer").
			exits(0).prints("built\nbuilt\nnameserver 127.0.0.1\n")
		w.run("true", "--devcontainer").exits(85).says("web/Dockerfile", "ferry trust")
	}, inDocker)
}
