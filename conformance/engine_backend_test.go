//go:build linux

package conformance

import (
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

var (
	docker         = sharedEngine(enginebed.Options{Users: []int{ordinaryUID, sshbed.UID}})
	podman         = sharedEngine(enginebed.Options{Podman: true})
	rootlessDocker = sharedEngine(enginebed.Options{Rootless: ordinaryUID})
	rootlessPodman = sharedEngine(enginebed.Options{Podman: true, Rootless: ordinaryUID})

	inDocker         = backend{name: "docker", traits: engineTraits, setUp: func(w *world) { w.useEngine(docker, ordinaryUID) }}
	inDockerAsRoot   = backend{name: "docker-root", traits: engineTraits, setUp: func(w *world) { w.useEngine(docker, 0) }}
	inRootlessDocker = backend{name: "docker-rootless", traits: engineTraits, setUp: func(w *world) {
		w.useEngine(rootlessDocker, ordinaryUID)
		w.rootInside = true
	}}
	inPodman         = backend{name: "podman", traits: engineTraits, setUp: func(w *world) { w.useEngine(podman, 0) }}
	inRootlessPodman = backend{
		name: "podman-rootless", traits: engineTraits, setUp: func(w *world) { w.useEngine(rootlessPodman, ordinaryUID) },
	}

	// onVolume has its state where Docker cannot see it, as a Mac does.
	onVolume = backend{name: "docker-volume", traits: remoteTraits, setUp: func(w *world) {
		w.useEngine(docker, ordinaryUID)
		owner := filepath.Base(w.base)
		w.stateDir, w.nodeDir = filepath.Join(w.engine.Unseen, owner), w.engine.VolumeDir("ferry-"+owner)+"/state"
		w.env = append(w.env, "FERRY_HOME="+w.stateDir)
		// With the label known beforehand, so is the volume's folder.
		w.check(state.Open(w.stateDir))
		w.check(os.Chown(w.stateDir, ordinaryUID, ordinaryUID))
		w.check(os.Chown(w.stateDir+"/format", ordinaryUID, ordinaryUID))
		w.sh(`mkdir "$FERRY_HOME/engines"; ln -s ` + owner + ` "$FERRY_HOME/engines/owner"`)
		w.Cleanup(func() { _, _ = w.engine.Call(append([]string{"rm", "--force"}, w.containers()...)...) }) // the rest goes with the engine
	}}

	inDockerOverSSH = backend{name: "docker-ssh", traits: remoteTraits, setUp: func(w *world) {
		noNodes.setUp(w)
		w.engine = docker(w)
		node, err := nodeWithDocker(w.engine)
		w.check(err)
		w.addNode("far", node)
		w.env = append(w.env, "FERRY_ON=far")
		w.useImage(enginebed.Tools)
	}}
)

// sharedEngine returns a function that starts the engine for the first test that needs it.
func sharedEngine(options enginebed.Options) func(*world) *enginebed.Engine {
	start := sync.OnceValues(func() (*enginebed.Engine, error) {
		engine, err := enginebed.Start(options)
		if err == nil {
			stopAtExit(engine)
		}
		return engine, err
	})
	return func(w *world) *enginebed.Engine {
		w.Helper()
		if err := enginebed.Check(options); err != nil {
			testbed.Missing(w, err.Error())
		}
		engine, err := start()
		w.check(err)
		return engine
	}
}

var dockerNode struct {
	sync.Once
	node *sshbed.Node
	err  error
}

func nodeWithDocker(engine *enginebed.Engine) (*sshbed.Node, error) {
	dockerNode.Do(func() {
		dockerNode.node, dockerNode.err = sshbed.Start(sshbed.Options{Config: "SetEnv " + strings.Join(engine.Env(sshbed.UID), " ")})
		if dockerNode.err == nil {
			stopAtExit(dockerNode.node)
		}
	})
	return dockerNode.node, dockerNode.err
}

// useEngine sends the runs of user uid to containers of an engine.
func (w *world) useEngine(shared func(*world) *enginebed.Engine, uid int) {
	w.Helper()
	w.engine = shared(w)
	program, err := nodeProgram()
	w.check(err)
	w.env = append(append(w.env, w.engine.Env(uid)...), "FERRY_NODE="+program, "FERRY_SANDBOX="+w.engine.Kind)
	w.useImage(enginebed.Tools)
	if uid != 0 {
		w.become(uid)
	}
}

func (w *world) useImage(image enginebed.Image) {
	w.Helper()
	w.check(w.engine.Image(image))
	w.env = append(w.env, "FERRY_IMAGE="+string(image))
}

// containers lists the names of those that the world's node has made, with more filters for `ps`.
func (w *world) containers(filters ...string) []string {
	w.Helper()
	owner, err := os.Readlink(w.stateDir + "/engines/owner")
	if err != nil {
		owner, _ = os.Readlink(w.nodeDir + "/engines/owner")
	}
	args := []string{"ps", "--all", "--format", "{{.Names}}"}
	for _, filter := range append(filters, "label=ferry.owner="+owner) {
		args = append(args, "--filter", filter)
	}
	list, err := w.engine.Call(args...)
	w.check(err)
	return strings.Fields(list)
}
