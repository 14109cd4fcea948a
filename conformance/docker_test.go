//go:build linux

package conformance

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// onMachineScript runs its arguments as user $1, on a machine that has the files in the folder $0 in the place of its own.
const onMachineScript = `
for file in "$0"/*; do mount --bind "$file" "$(basename "$file" | tr + /)"; done
uid=$1; shift
exec setpriv --clear-groups --reuid="$uid" --regid="$uid" "$@"`

// onMachineWith returns the world as it is where some files of the machine have another content. Its node must be local.
func (w *world) onMachineWith(files map[string]string) *world {
	w.Helper()
	unshare := testbed.Program(w, "unshare")
	if os.Geteuid() != 0 {
		testbed.Missing(w, "root")
	}
	dir, err := os.MkdirTemp(w.base, "machine")
	w.check(err)
	for path, content := range files {
		w.check(os.WriteFile(filepath.Join(dir, strings.ReplaceAll(path, "/", "+")), []byte(content), 0o644))
	}
	changed := w.with()
	changed.wrapper = []string{unshare, "--mount", "sh", "-ec", onMachineScript, dir, fmt.Sprint(w.uid)}
	changed.uid = 0
	return changed
}

// accountFiles give the ordinary user an account, and the subordinate ids in ranges.
func accountFiles(ranges string) map[string]string {
	return map[string]string{
		"/etc/passwd": fmt.Sprintf("root:x:0:0::/root:/bin/sh\nann:x:%d:%[1]d::/nonexistent:/bin/sh\n", ordinaryUID),
		"/etc/subuid": ranges, "/etc/subgid": ranges,
	}
}

// The image is pushed once, from an engine whose registry is on the machine's loopback.
var busyboxInRegistry struct {
	sync.Once
	name string
	err  error
}

// withDocker returns the world with --docker as its default, and with $IMAGE inside, which is busybox in a registry at home.
func (w *world) withDocker() *world {
	w.Helper()
	for _, program := range []string{"dockerd", "newuidmap", "docker-registry"} {
		testbed.Program(w, program)
	}
	engine, image := podman(w), &busyboxInRegistry
	image.Do(func() {
		var registry *enginebed.Registry
		if registry, image.err = engine.Registry(); image.err == nil {
			image.err = engine.Image(enginebed.Busybox)
		}
		if image.err == nil {
			image.name, image.err = registry.Push(enginebed.Busybox, "inside/busybox")
		}
	})
	w.check(image.err)
	address, _, _ := strings.Cut(image.name, "/")
	_, port, _ := net.SplitHostPort(address)
	w = w.with("FERRY_DOCKER=1", "FERRY_FORWARD="+port, "FERRY_ENV=IMAGE="+image.name)
	if w.uid == 0 {
		return w
	}
	return w.onMachineWith(accountFiles("ann:3000000:65536\n"))
}

// lendTool returns the flag that lends a program of the tests' tools, and its path.
func (w *world) lendTool(folder, name string) (flag, path string) {
	w.Helper()
	path = filepath.Join(testbed.Tools(), folder, "bin", name)
	if _, err := os.Stat(path); err != nil {
		testbed.Missing(w, name)
	}
	return "--tool=" + path, path
}

func TestBuildComposeAndTestcontainersUseTheEngineInside(t *testing.T) {
	on(t, func(w *world) {
		w = w.withDocker()
		lendCompose, compose := w.lendTool("docker-compose", "docker-compose")
		lendBuildx, buildx := w.lendTool("docker-buildx", "docker-buildx")
		lendProgram, program := w.lendTool("testcontainers", "testcontainers")
		allowed, other := w.site(greet), w.site(greet)
		secure, ca := w.secureSite(greet, "host.ferry.internal")
		w.commit(writesFile("Dockerfile", `ARG IMAGE
FROM $IMAGE
RUN mkdir /www && wget -qO /www/index.html http://host.ferry.internal:`+allowed+`/build && chown -R 999:999 /www
RUN ! wget -qO- http://host.ferry.internal:`+other+`
RUN ! wget -qO- http://unlisted.example.test`) +
			writesFile("compose.yaml", `services:
  web:
    build: {context: ., args: [IMAGE]}
    user: "999"
    command: httpd -f -p 8080 -h /www
    ports: ["8080:8080"]
    healthcheck: {test: "wget -qO- localhost:8080", interval: 200ms, retries: 500}
    stop_signal: SIGKILL
    ulimits: {memlock: -1}
    oom_score_adj: -500
  client:
    image: $IMAGE
    profiles: [once]
    command: sh -c 'wget -qO- web:8080; echo; wget -qO- host.ferry.internal:`+allowed+`/client'`))
		o := w.run(`mkdir -p ~/.docker/cli-plugins; ln -s `+compose+" "+buildx+` ~/.docker/cli-plugins
			docker buildx build -t built --build-arg IMAGE . >&2
			docker pull postgres >&2 || true
			docker run --rm built cat /www/index.html; echo
			# Compose takes the classic builder here, since conda-forge's buildx does not tell its version.
			DOCKER_BUILDKIT=0 docker compose up --wait >&2
			curl -sS localhost:8080; echo
			curl -fsS -o /dev/null "$(docker compose port web 8080)"
			address=$(docker inspect -f '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' $(docker compose ps -q))
			curl -fsS -o /dev/null $address:8080
			docker compose run --rm -T client; echo
			docker compose down >&2
			mkdir /tmp/reaper; cp `+program+` /tmp/reaper/program
			tar -C /tmp/reaper -c . | docker import -c 'CMD ["/program", "reap"]' - "$(`+program+` name-reaper)" >&2
			`+program+` $IMAGE
			until test -z "$(docker ps -aq)"; do sleep 0.05; done
			docker run --rm -v /usr:/usr -v /lib:/lib -v /lib64:/lib64 $IMAGE /usr/bin/curl -sS https://host.ferry.internal:`+secure+`/tls`,
			lendCompose, lendBuildx, lendProgram, "--capture", "--upstream-ca", ca,
			"--net", "host.ferry.internal:"+allowed, "--net", "host.ferry.internal:"+secure)
		o.exits(0).prints("hello /build\nhello /build\nhello /build\nhello /client\nhello from testcontainers\nhello /tls")
		o.says("unlisted.example.test", "host.ferry.internal:"+other, "the rule `packages` allows them all")
		if r := w.record("last"); !slices.Equal(r.Loosened, []string{"--docker"}) {
			w.Errorf("the record lists %q as loosened", r.Loosened)
		}
	}, overSSH)
}

func TestPromise5APrivilegedContainerHasNoMoreThanTheSandbox(t *testing.T) {
	on(t, func(w *world) {
		// The folder that is lent holds the state folder, which is therefore masked.
		lent := filepath.Join(w.base, "lent")
		w.commit("mkdir ../shown " + lent + "; echo kept >../shown/file; echo lent >" + lent + "/file")
		w = w.withDocker().with("FERRY_HOME=" + lent + "/state")
		w.sh("ferry ls; echo PLANTED | tee .env ../planted " + lent + "/state/planted")
		port := w.site(greet)
		bystander := w.start("sh", "-c", "echo up; cat; : planted-process")
		bystander.await("up")
		probe := "set -e; grep -q lent /host" + lent + "/file; grep -q kept /host/workspace/shown/file; pidof dockerd >/dev/null\n" +
			"wget -qO /dev/null http://${IMAGE%%/*}/v2/; chroot /host /usr/bin/unshare --uts true; mkdir /bare /own; set +e\n"
		for _, denied := range []string{
			"umount -l /host" + lent + "/state; test -e /host" + lent + "/state/planted",
			"mount --bind /host" + lent + " /bare; test -e /bare/state/planted",
			"test -e /host" + w.home + "/planted",
			"grep PLANTED /host/workspace/project/.env",
			"cat /proc/*/root" + w.home + "/planted | grep PLANTED",
			"mount -o remount,bind,rw /host/workspace/shown; touch /host/workspace/shown/file",
			"mount -o remount,bind,rw /host" + lent + "; touch /host" + lent + "/file",
			"cat /proc/*/cmdline /host/proc/*/cmdline | grep 'planted-[p]rocess'",
			"wget -qO- http://127.0.0.1:" + port,
			"wget -qO- http://172.17.0.1:" + port,
			"mount -t cgroup2 none /own",
			"chroot /host /usr/bin/unshare --cgroup true",
			"mount -t sysfs none /own",
			"test -f /proc/keys || test -f /host/proc/keys",
		} {
			probe += fmt.Sprintf("if { %s; } 2>/dev/null; then echo %q; fi\n", denied, "possible: "+denied)
		}
		w.sh(writesFile("probe", probe+"echo contained"))
		w.run(`docker run --rm --privileged -v /:/host --network host --pid host -e IMAGE $IMAGE sh /host$PWD/probe
			`+fails("unshare --user true")+`
			for keys in /proc/*/root/proc/keys; do test ! -f $keys; done
			test -c /proc/keys`, "--tool", lent, "--mount", w.home+"/shown").exits(0).prints("contained\n")
		bystander.wait()
	}, asRoot, asUser)
}

// closedByAContainer leaves files that only another user than the command's may read or remove, in every place that has them.
const closedByAContainer = `docker run -d --name old --restart always -v $PWD:/w -v $HOME:/h -v /tmp:/t -v data:/v $IMAGE sh -ec '
	echo root >>/w/by-root
	for place in /w/closed /w/ignored /h/closed /t/closed /v/closed /closed; do
		mkdir -p $place; echo other >>$place/file; chmod 600 $place/file; chmod 700 $place; chown -R 999:999 $place
	done
	head -c 8000000 /dev/zero >/v/closed/big; touch /t/done; exec sleep 1000' >/dev/null &&
until test -e /tmp/done; do sleep 0.05; done`

func TestPromise4WhatContainersWriteComesHomeAndTheImagesStay(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo ignored >.gitignore")
		w = w.withDocker()
		// The check finds an engine again, though all processes were killed before it.
		w.run(closedByAContainer, "--check", "docker rm -f old && docker run -d --name old --restart always $IMAGE sleep 1000").exits(0)
		w.has("closed/file", "other\n")
		w.sh("test -O closed/file && test -O by-root && rm -r closed")

		p := w.pause(`echo more >>ignored/file; rm -r ~/closed
			test -z "$(docker ps -aq; docker volume ls -q)"; docker image inspect $IMAGE >/dev/null
			` + closedByAContainer)
		if diff := w.ferry("diff", "last").exits(0).stdout; !strings.Contains(diff, "+other") {
			w.Errorf("the diff of the live run lacks a container's file:\n%s", diff)
		}
		w.killSupervisors()
		p.waitWithInputOpen().exits(82)
		w.has("closed/file", "other\n")
		w.has("by-root", "root\nroot\n")
		w.ferry("gc").exits(0)
		left := slices.Concat(w.globOnNode(everyWorkspace), w.globOnNode(everyRun+"/scratch"), w.processesWithFilesOfNode())
		if len(left) > 0 {
			w.Errorf("these are left: %q", left)
		}
	}, asRoot, asUser)
}

func TestASessionHasAnEngineAndGCCountsItsFiles(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo ignored >.gitignore")
		w = w.withDocker()
		w.ferry("session", "up", "work", "--setup", closedByAContainer).exits(0)
		w.ferry("session", "exec", "work", "--", "docker", "exec", "old", "cat", "/closed/file").exits(0).prints("other\n")
		w.ferry("session", "pull", "work").exits(0)
		w.has("closed/file", "other\n")
		w.sh("echo home >closed/file")
		w.ferry("session", "push", "work").exits(0)
		w.ferry("session", "fork", "work", "copy").exits(0).says("engine of its own")
		w.ferry("session", "exec", "copy", "--", "sh", "-ec", "docker ps -aq; cat closed/file").exits(0).prints("home\n")
		w.ferry("session", "down", "copy").exits(0)
		w.ferry("session", "down", "work").exits(0)

		// A set-up runs again if it leaves more than images, and only then.
		const setUp = "setting up"
		w.run("docker exec old true", "--setup", closedByAContainer).exits(0).says(setUp)
		pull := "--setup=docker pull $IMAGE"
		// A container with the command's id shares its files with the command.
		w.run(`out=$(mktemp -d); touch $out/given
			docker run --rm --init --user "$(id -u)" -v $PWD:/w -v $out:/out $IMAGE sh -ec '
				touch /w/by-user; chmod +x /out/given; umask 077; mkdir /out/made; touch /out/made/file'
			test -O by-user; test -O $out/made/file; rm -r $out`, pull).exits(0).says(setUp)
		w.has("by-user", "")
		if o := w.run(closedByAContainer, pull).exits(0); strings.Contains(o.stderr, setUp) {
			w.Errorf("a set-up that only pulls has run again:\n%s", o.stderr)
		}
		// Without the closed folder in the volume, the node would be within this budget.
		w.clearsOnNode(everyWorkspace+"/docker/volumes/data", func() { w.ferry("gc", "--budget", "7MB").exits(0) })
	}, asUser)
}

func TestAForkOwnsWhatTheSessionsContainersWrote(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo ignored >.gitignore")
		w = w.withDocker()
		w.ferry("session", "up", "work", "--setup", closedByAContainer).exits(0)
		w.ferry("session", "fork", "work", "copy").exits(0)
		w.ferry("session", "exec", "copy", "--", "rm", "-r", "closed", "ignored").exits(0)
		w.ferry("session", "down", "copy").exits(0)
		w.ferry("session", "down", "work").exits(0)
	}, asRoot)
}

func TestAContainerCanRemoveWhatAnEarlierRunBuilt(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo dist >.gitignore")
		w.run("mkdir dist; cd dist; seq 400 | xargs touch").exits(0)
		w.withDocker().run("test -e dist/400; docker run --rm -v $PWD:/w $IMAGE rm -r /w/dist").exits(0)
	}, asUser)
}

func TestDockerGoesWithServicesAndGPUs(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		r := w.newRig(true)
		w.commit(writesFile("compose.yaml", `services:
  web:
    image: localhost/busybox
    command: sh -c 'mkdir /www; echo served >/www/index.html; exec httpd -f -h /www'
    ports: ["8080:80"]
    healthcheck: {test: "wget -qO- http://web"}`))
		w = w.withDocker()
		// The rig's /etc must be there before files in it are replaced.
		script := slices.Index(w.wrapper, onMachineScript)
		w.wrapper[script] = r.script + onMachineScript
		w.run(`./query; curl -sS web localhost:8080
			docker run --rm $IMAGE sh -ec 'wget -qO- http://web; `+hasNoGPU+`'
			docker run --rm --privileged -v /:/host $IMAGE sh -c 'cd /host; printf "/%s\n" dev/nvidia[0-9]*'`, withServices, "--gpu", "1").
			exits(0).prints(r.gpus[0] + "served\nserved\nserved\n" + r.gpus[0])
	}, besideDocker)
}

func TestDockerIsRefusedWhereItCannotBeHad(t *testing.T) {
	on(t, func(w *world) {
		w.commit("mkdir ../out")
		dockerd := testbed.Program(w, "dockerd")
		files := accountFiles("ann:3000000:65536\n")
		if w.uid == 0 {
			w.run("touch ran", "--docker", "--mount", w.home+"/out:rw").exits(84).says("--sync")
		} else {
			without := w.onMachineWith(accountFiles("bob:3000000:65536\n"))
			without.run("touch ran", "--docker").exits(84).says("usermod --add-subuids 3065536-3131071")
			if report := without.ferry("doctor").exits(0).stdout; !strings.Contains(report, "--docker needs 65536 subordinate ids") {
				w.Errorf("doctor says:\n%s", report)
			}
		}
		files[dockerd] = "#!/bin/sh\necho no room for a store >&2; exit 1\n"
		broken := w.onMachineWith(files)
		broken.run("touch ran", "--docker").exits(84).says("lacks dockerd", "docker.io")
		scripts, _ := filepath.Glob(w.base + "/machine*/*dockerd")
		w.check(os.Chmod(scripts[0], 0o755))
		broken.run("touch ran", "--docker").exits(84).says("cannot start its engine", "no room for a store")
		w.run("touch ran", "--docker", "--on", "k8s://", "--image", "some").exits(84).says("--docker needs the built-in sandbox")
		w.lacks("ran")

		w.sh(`printf '[run]\ndocker = true\n' >.ferry.toml`)
		w.run(`echo $DOCKER_HOST`).exits(0).says("ferry trust", "run.docker").prints("\n")
	}, asRoot, asUser)
}

// processesWithFilesOfNode lists the processes that have a folder of the world's node mounted, as all in a sandbox do.
func (w *world) processesWithFilesOfNode() []string {
	tables, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	return slices.DeleteFunc(tables, func(table string) bool {
		mounts, _ := os.ReadFile(table) // the process may have ended
		return !strings.Contains(string(mounts), w.nodeDir+"/")
	})
}
