//go:build linux

package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

var (
	// noNodes is a home that can reach nodes and has none yet.
	noNodes = backend{name: "own nodes", traits: sshTraits, setUp: func(w *world) {
		if err := sshbed.Check(); err != nil {
			testbed.Missing(w, err.Error())
		}
		program, err := nodeProgram()
		w.check(err)
		w.env = append(w.env, "FERRY_NODE="+program)
		w.Cleanup(w.hangUp)
	}}
	overSSH = backend{name: "ssh", traits: sshTraits, setUp: func(w *world) {
		noNodes.setUp(w)
		node, err := sharedNode()
		w.check(err)
		w.nodeDir = w.addNode("far", node).dir
		w.env = append(w.env, "FERRY_ON=far")
		w.Cleanup(func() { _ = state.RemoveAll(w.nodeDir) }) // the rest goes with the node
	}}

	nodeProgram = sync.OnceValues(func() (string, error) {
		path := filepath.Join(binDir, "static-node")
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "../cmd/ferry-node")
		build.Env = append(build.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building the node: %w\n%s", err, out)
		}
		return path, nil
	})
	sharedNode = sync.OnceValues(func() (*sshbed.Node, error) {
		node, err := sshbed.Start(sshbed.Options{})
		if err == nil {
			stopAtExit(node)
		}
		return node, err
	})
)

// fleetWorld returns a world with a repository, for a test that starts its own nodes.
func fleetWorld(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t, noNodes)
	w.commit("echo old >file")
	return w
}

// A member is a node in a world's config.
type member struct {
	*sshbed.Node
	// dir is the state folder on the node.
	dir string
}

// bootNode starts a node that is the test's alone.
func (w *world) bootNode(options sshbed.Options) *sshbed.Node {
	w.Helper()
	node, err := sshbed.Start(options)
	w.check(err)
	w.Cleanup(func() { w.check(node.Close()) })
	return node
}

// newNode starts an ordinary node and adds it.
func (w *world) newNode(name string, settings ...string) member {
	w.Helper()
	return w.addNode(name, w.bootNode(sshbed.Options{}), settings...)
}

// addNode puts node in the world's ssh config and in ferry's, with more lines for the latter.
func (w *world) addNode(name string, node *sshbed.Node, settings ...string) member {
	w.Helper()
	dir := filepath.Join(node.Home, filepath.Base(w.base))
	w.appendTo(w.sshConfig(), node.SSHConfig(name))
	w.configure(fmt.Sprintf("[nodes.%s]\nssh = %[1]q\nssh_config = %q\ndir = %q\n%s",
		name, w.sshConfig(), dir, strings.Join(settings, "\n")))
	w.nodeDir = dir
	return member{node, dir}
}

func (w *world) sshConfig() string { return w.home + "/.ssh/config" }

// configure adds lines to the user's config.
func (w *world) configure(lines string) { w.appendTo(w.home+"/.config/ferry/config.toml", lines) }

func (w *world) appendTo(path, lines string) {
	w.Helper()
	before, _ := os.ReadFile(path)
	testbed.Write(w, "/", map[string]string{path: string(before) + lines + "\n"})
}

// ownSSHHome makes ssh, which asks the password file and not $HOME, take the
// world's home for the user's.
func (w *world) ownSSHHome() {
	testbed.Write(w, w.base, map[string]string{"passwd": "root:x:0:0::" + w.home + ":/bin/sh\n"})
	w.wrapper = []string{testbed.Program(w, "unshare"), "-m", "sh", "-c", `mount --bind "$0" /etc/passwd && exec "$@"`, w.base + "/passwd"}
}

// hangUp ends the shared connections that ferry has left open.
func (w *world) hangUp() {
	dir := filepath.Join(w.stateDir, "ssh")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == os.ModeSocket {
			socket := filepath.Join(dir, entry.Name())
			_ = exec.Command("ssh", "-F", os.DevNull, "-S", socket, "-O", "exit", "any").Run() // it may have ended
		}
	}
}

// ranOn makes a trip and returns the name of the node that took it.
func (w *world) ranOn(flags ...string) string {
	w.Helper()
	w.run("true", flags...).exits(0)
	return w.record("last").Node
}

// fleet returns what `ferry nodes` says, by name.
func (w *world) fleet() map[string]ferry.Node {
	w.Helper()
	nodes := map[string]ferry.Node{}
	for _, node := range decode[[]ferry.Node](w.ferry("nodes", "--json")) {
		nodes[node.Name] = node
	}
	return nodes
}

// processes lists the node's processes that were started with word as an argument.
func (m member) processes(word string) []int {
	return slices.DeleteFunc(m.Pids(), func(pid int) bool {
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return !slices.Contains(strings.Split(string(args), "\x00"), word)
	})
}
