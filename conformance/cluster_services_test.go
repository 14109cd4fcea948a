//go:build linux

package conformance

import (
	"errors"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
	"github.com/ferry/ferry/internal/testbed/kubebed"
)

// commitServices commits a compose file, in which IMAGE stands for busybox. That image's entrypoint only sleeps.
func (w tenant) commitServices(text string) {
	w.commit(writesFile("compose.yaml", strings.ReplaceAll(text, "IMAGE", kubebed.Busybox)))
}

// madeUpPassword looks like a real one.
const madeUpPassword = "q7Zr2Lx9" + "Vb4Nw8Kt3Hs6"

func TestServicesInAPod(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"start in order, and have nothing of the node's": servicesStartInOrderInAPod,
		"have a PostgreSQL that only its image knows how to start": func(t *testing.T) {
			if enginebed.PostgresBin() == "" {
				testbed.Missing(t, "Debian's postgresql")
			}
			w := newTenant(t, "net_advisory = true", "user = 999")
			cluster, err := sharedCluster()
			layer, _, layerErr := enginebed.Postgres.Layer()
			w.check(errors.Join(err, layerErr))
			const image = "localhost/postgres:test"
			env := []string{"PATH=" + enginebed.PostgresBin() + ":/bin", "PGDATA=/data"}
			w.check(cluster.Import(image, layer, kubebed.ImageConfig{Entrypoint: []string{"/entrypoint"}, Env: env}))
			w.commit("mkdir sql; echo 'create table seen as select 7' >sql/1.sql")
			w.commitServices(`services:
  db:
    image: ` + image + `
    ports: ["15432:5432"]
    environment: {POSTGRES_PASSWORD: postgres}
    volumes: ["./sql:/docker-entrypoint-initdb.d:ro", "data:/data"]
    healthcheck: {test: [CMD, pg_isready, -h, localhost]}
volumes: {data: }`)
			const psql = "PGPASSWORD=postgres psql -X -w -U postgres -Atc 'table seen' "
			w.ferry("session", "up", "work", withServices, "--image", image).exits(0).says("--net does not limit them")
			w.ferry("session", "exec", "work", "--", "sh", "-c", psql+"-h db; "+psql+"-h localhost -p 15432").exits(0).prints("7\n7\n")
			w.ferry("session", "down", "work").exits(0)
			w.leftNoPod()
		},
		"keep the command from starting if one fails": func(t *testing.T) {
			w := newTenant(t, "net_advisory = true")
			w.commitServices(`services:
  db: {image: IMAGE, healthcheck: {test: "${CHECK}", interval: 10ms}}
  migrate: {image: IMAGE, entrypoint: [sh, -c, "echo no table; exit 7"], depends_on: {db: {condition: service_healthy}}}
  app: {image: IMAGE, command: ["1"], depends_on: {migrate: {condition: service_completed_successfully}}}`)
			w.cannotStart([]string{withServices, "-e", "CHECK=echo not yet; false"}, 84, "the service db is not healthy", `said: "not yet"`)
			// On a busy machine, a check that passes needs more than its 30 ms too.
			w.commit(writesFile("slow.yaml", "services: {db: {healthcheck: {interval: 1m}}}"))
			w.cannotStart([]string{withServices, "--services=slow.yaml", "-e", "CHECK=true"}, 84,
				`the service migrate has ended with exit code 7; its last words: "no table"`)
		},
		"are refused where they could go around the proxy, or cannot be had": func(t *testing.T) {
			w := newTenant(t, nesting)
			w.commitServices("services: {db: {image: IMAGE}}")
			w.cannotStart([]string{withServices, "--net", "example.test"}, 84, "the services cannot be kept from", "--net-advisory")
			w.commitServices(`services: {db: {image: IMAGE, command: ["1"], environment: ["URL=db://me:${DB_PASSWORD}@db"]}}`)
			w.cannotStart([]string{withServices, "--net-advisory", "-e", "DB_PASSWORD=" + madeUpPassword}, 84,
				"the service db cannot have the value of DB_PASSWORD", "`secrets`")
			w.commitServices("services: {db: {build: {dockerfile_inline: FROM scratch}}}")
			w.cannotStart([]string{withServices}, 84, "the service db cannot have build in a pod")
			w.ferry("plan", withServices).exits(84).says("the service db cannot have build in a pod")
		},
	})
}

func servicesStartInOrderInAPod(t *testing.T) {
	w := newTenant(t, nesting)
	w.EnforcePolicies()
	w.commit("mkdir -p site/inner; echo shown >site/inner/page; ln -s inner/page site/link")
	w.commitServices(`services:
  seed:
    image: IMAGE
    entrypoint: ""
    command: sh -c 'echo "$$WORD $$(echo literal)" >/www/seeded'
    environment: [WORD]
    volumes: ["www:/www"]
  web:
    image: IMAGE
    entrypoint: sh -c 'cp /www/seeded /www/up; exec httpd -f -h /www'
    ports: ["8080:80"]
    volumes: ["www:/www", "./site:/www/site:ro"]
    depends_on: {seed: {condition: service_completed_successfully}}
    healthcheck: {test: "wget -qO- http://web/up"}
  the_probe:
    image: IMAGE
    entrypoint: [sh, /probe]
    user: "4321"
    configs: [probe]
    secrets: [password]
    environment: ["AT_HOME=${AT_HOME-}"]
    tmpfs: /scratch
    volumes: ["www:/www", "./site:/site:ro"]
    depends_on: {web: {condition: service_healthy}}
    healthcheck: {test: [CMD, test, -e, /www/report]}
volumes: {www: }
secrets: {password: {environment: DB_PASSWORD}}
configs:
  probe:
    content: |
      exec >/scratch/part
      id -u; grep CapEff /proc/self/status
      wget -qO- http://web/up
      cat /run/secrets/password; echo " [$$AT_HOME]"
      touch /dev/shm/of-a-service
      touch /site/made || echo read-only
      ls -d /ferry* /.ferry /workspace /var/run/secrets || echo apart
      nc -w 1 ` + kubebed.ServiceAddress + ` 443 </dev/null || echo sealed
      cp /scratch/part /www/part; mv /www/part /www/report
      exec sleep 1000`)
	const script = `wget -qO- http://web/report
		ls /dev/shm
		unset http_proxy
		wget -qO- http://web/site/link http://localhost:8080/up`
	w.with("AT_HOME=mine", "DB_PASSWORD="+madeUpPassword).
		run(script, withServices, "-e", "WORD=$(HOME)$$", "-e", "DB_PASSWORD", "--net", "none").exits(0).
		prints("4321\nCapEff:\t0000000000000000\n$(HOME)$$ literal\n" + madeUpPassword + " []\n" +
			"read-only\napart\nsealed\nshown\n$(HOME)$$ literal\n").
		says("the service web has a copy at /www/site")
	wantSame(w.world, "the network", w.record("last").Network, "enforced")
	w.collectsAll()
}
