//go:build linux

package conformance

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// inRegistry returns the name of an image that only the engine's registry has.
func (w *world) inRegistry(image enginebed.Image) string {
	w.Helper()
	testbed.Program(w, "docker-registry")
	registry, err := w.engine.Registry()
	w.check(err)
	name, err := registry.Push(image, "base:"+filepath.Base(w.base))
	w.check(err)
	return name
}

// writeFiles puts files in the checkout, as the world's user.
func (w *world) writeFiles(files map[string]string) {
	w.Helper()
	testbed.Write(w, w.dir, files)
	w.become(w.uid)
}

func (o outcome) saysNo(text string) {
	o.Helper()
	if strings.Contains(o.stderr, text) {
		o.Errorf("%q: stderr has %q:\n%.4000s", o.args, text, o.stderr)
	}
}

func TestAMissingImageIsPulledOnceAndADockerfileIsBuiltFromTheSnapshot(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		base := w.inRegistry(enginebed.Busybox)
		w.commit("mkdir tools; echo one >tools/version; echo x >tools/unwanted; echo '**/unwanted' >list; ln -s list .dockerignore")
		w.sh("echo SECRET=1 >tools/.env")
		w.run("echo pulled >file", "--image", base).exits(0).says("pulling "+base, "ferry: | ")
		w.has("file", "pulled\n")

		// The base's name is this world's own, so no other test has built this.
		const steps = "\nCOPY tools /tools\nRUN ls -A /tools >/seen; cat /tools/version >>/seen\n"
		w.writeFiles(map[string]string{"Dockerfile": "FROM " + base + steps})
		w.run("cat /seen", "--build", "Dockerfile").exits(0).prints("version\none\n").
			says("building Dockerfile", "RUN ls").saysNo("pulling")
		image := w.record("last").Image
		w.sh("echo edited >file")
		w.run("true", "--build", "Dockerfile").exits(0).saysNo("building")
		if plan := decode[ferry.Plan](w.ferry("plan", "--build", "Dockerfile", "--json")); plan.Image != image {
			w.Errorf("the plan has the image %s, and the run had %s", plan.Image, image)
		}
		w.sh("echo two >tools/version")
		w.in("tools").run("cat /seen", "-q", "--build", "../Dockerfile").exits(0).prints("version\ntwo\n").saysNo("RUN ls")
	}, inDocker, inPodman, onVolume, inDockerOverSSH)
}

func TestPromise5ARecipeThatARunHasChangedIsNotBuiltUntilItIsTrusted(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		w.writeFiles(map[string]string{
			"Dockerfile": "FROM " + string(enginebed.Busybox) + "\nCOPY install.sh /\nRUN sh /install.sh\n",
			"install.sh": "echo mine >/built\n",
		})
		w.commit("")
		build := []string{"--build", "Dockerfile"}
		isRefused := func(path string, flags ...string) {
			w.Helper()
			w.run("true", flags...).exits(85).says(fmt.Sprintf("has changed %q", path), "ferry trust").saysNo("building")
		}
		if plan := w.with("FERRY_IMAGE=", "FERRY_SANDBOX=").ferry("plan").exits(0); !strings.Contains(plan.stdout, "--build Dockerfile") {
			w.Errorf("the plan does not point out the recipe:\n%s", plan.stdout)
		}

		// A result that is held, or on a branch, counts only where it is used.
		w.run("echo 'echo held >/built' >install.sh", "--branch", "theirs").exits(0)
		isRefused("install.sh", "--build", "Dockerfile", "--from", "last")
		isRefused("install.sh", "--build", "Dockerfile", "--ref", "theirs")
		w.run("echo 'RUN false' >>Dockerfile; touch other", build...).exits(0)
		isRefused("Dockerfile", build...)
		w.ferry("undo").exits(0)

		w.run("echo 'echo theirs >/built' >install.sh; echo 'RUN false' >unrelated", build...).exits(0)
		w.sh("echo '# read' >>install.sh")
		isRefused("install.sh", build...)
		w.ferry("trust").exits(0).says("Dockerfile may be built").saysNo(".ferry.toml")
		w.run("cat /built", build...).exits(0).prints("theirs\n")

		w.sh("echo 'RUN echo no luck; false' >>Dockerfile")
		w.run("true", build...).exits(84).says("no luck", "could not build the image")
	}, inDocker)
}

func TestADevContainerShapesTheSandboxAndWidensNoRight(t *testing.T) {
	on(t, func(w *world) {
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		w.check(err)
		defer taken.Close()
		port := taken.Addr().(*net.TCPAddr).Port
		w.check(w.engine.Image(enginebed.Tools))
		w.writeFiles(map[string]string{
			".devcontainer/Dockerfile": "FROM " + string(enginebed.Tools) + "\nARG WORD\nCOPY note /\n" +
				"RUN echo $WORD >>/note; echo dev:x:1500:1500::/home/dev:/bin/sh >>/etc/passwd; echo dev:x:1500: >>/etc/group\n",
			".devcontainer/greet/devcontainer-feature.json": `{"id": "greet", "version": "1.0.0", "options": {"word": {"type": "string"}}}`,
			".devcontainer/greet/install.sh":                "#!/bin/sh\necho \"feature $WORD\" >>/note\n",
			"note":                                          "copied\n",
			".devcontainer/devcontainer.json": "\uFEFF" + fmt.Sprintf(`// The project's container.
			{
				"build": {"dockerfile": "Dockerfile", "context": "..", "args": {"WORD": "argument"}}, /* and one feature */
				"features": {"./greet": {"word": "ahoy"}},
				"containerEnv": {"PLAIN": "http://a//b", "TAKEN": "${localEnv:MINE}"},
				"remoteEnv": {"PATH": "${containerEnv:PATH}:/extra"},
				"remoteUser": "dev",
				"onCreateCommand": ["sh", "-c", "echo first >~/made"],
				"postCreateCommand": "echo second >>~/made",
				"forwardPorts": [%d],
				"initializeCommand": "touch ~/ran", "privileged": true,
				"runArgs": ["--pid=host"], "mounts": ["source=/,target=/host,type=bind"],
			}`, port),
		})
		w.commit("")
		w.env = append(w.env, "MINE=private")
		const script = `cat /note ~/made; echo $(id -un) $PLAIN ${TAKEN:-none} ${PATH##*:}; test ! -e /host`
		w.run(script, "--devcontainer").exits(0).prints("copied\nargument\nfirst\nsecond\ndev http://a//b none /extra\n").
			says("initializeCommand", "mounts", "privileged", "runArgs", "--env MINE", "the features ./greet").
			says(fmt.Sprint("port ", port, " of"))
		w.lacks("../ran")
		w.run("echo $TAKEN", "--devcontainer", "--env", "MINE", "--key", "MINE@api.example.test").exits(85).says("would pass on MINE")

		w.withFeatures().run("cat /note; echo $TAKEN", "--devcontainer", "--env", "MINE").exits(0).
			prints("copied\nargument\nfeature ahoy\nprivate\n")
	}, inDockerAsRoot)
}

func TestTheDefaultImageIsBuiltWhereNoneIsNamed(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo old >file")
		// This base has no way to Debian's packages, so it has all that the recipe would install.
		base := w.baseWithGit()
		w.env = append(w.env, "FERRY_IMAGE=", "FERRY_BASE_IMAGE="+base)
		w.run("git log --format=%s >file").exits(0).says("building ferry's default image (" + base + " with a shell, git)")
		w.has("file", "commit\n")
		w.run("true").exits(0).saysNo("building")
		w.sh("touch Cargo.toml")
		w.run("true").exits(84).says("with a shell, git, rust", "apt-get", "--base-image")
	}, onVolume)
}

// baseWithGit returns the name of an image in the registry that has all that the default image needs.
func (w *world) baseWithGit() string {
	w.Helper()
	const name enginebed.Image = "localhost/with-git"
	enginebed.NeedDebian(w)
	w.check(w.engine.Image(enginebed.Tools))
	w.check(w.engine.Image(enginebed.Debian))
	build := w.engine.Command("build", "--tag", string(name), "-")
	build.Stdin = strings.NewReader(fmt.Sprintf("FROM %s\nCOPY --from=%s /usr/bin/git /usr/bin/\n", enginebed.Debian, enginebed.Tools) +
		"RUN mkdir -p /etc/ssl/certs; touch /etc/ssl/certs/ca-certificates.crt\n")
	w.check(build.Run())
	return w.inRegistry(name)
}

func TestPromise5ARecipeNeedsTrustWhicheverCheckoutTheRunWasOf(t *testing.T) {
	on(t, func(w *world) {
		w.check(w.engine.Image(enginebed.Busybox))
		recipe := "FROM " + string(enginebed.Busybox) + "\nCOPY . /all\nRUN true\n"
		w.writeFiles(map[string]string{"Dockerfile": recipe, "inner/Dockerfile": recipe})
		w.in("inner").sh("git init -q; git add .; git commit -qm inner")
		w.commit("")
		build := []string{"--build", "Dockerfile"}

		w.run("echo theirs >inner/one; touch other").exits(0)
		w.in("inner").run("true", build...).exits(85).says(`has changed "one"`, "ferry -C "+w.dir+" trust")
		w.ferry("trust").exits(0)
		w.in("inner").run("echo theirs >two", build...).exits(0)
		w.run("true", build...).exits(85).says(`has changed "inner/two"`, "ferry -C "+w.dir+"/inner trust")
		w.ferry("-C", "inner", "trust").exits(0)
		w.run("true", build...).exits(0)
	}, inDocker)
}
