//go:build linux

// Package kubebed starts a real Kubernetes of one node for tests and
// benchmarks. It needs root, cgroup v1, and what scripts/needs/cluster.sh installs.
//
// The cluster lives in namespaces and cgroups of its own, with no route out,
// and all its processes end with it, or with the caller. Its network plugin
// accepts a NetworkPolicy and does not enforce it, but see Namespace.EnforcePolicies.
package kubebed

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

//go:embed boot.sh
var bootScript string

const (
	// patience only keeps a hang from stalling the tests.
	patience = 3 * time.Minute
	apiPort  = 443
	// user has the rights of deploy/role.yaml in each Namespace, and no others.
	user = "dev"
)

// A Cluster is running until Close.
type Cluster struct {
	dir                   string
	adminToken, userToken string
	cgroups               cgroups
	init                  *exec.Cmd
	// lifeline is kept from the garbage collector, which would close it.
	lifeline io.Closer
	exited   chan struct{}
	relay    *sshbed.Relay
}

// BinDir is the folder of kubectl.
func BinDir() string { return filepath.Join(testbed.Tools(), "kubernetes", "bin") }

// Check says what keeps a cluster from starting on this machine.
func Check() error {
	if os.Geteuid() != 0 {
		return errors.New("root")
	}
	if !state.Exists("/sys/fs/cgroup/memory") {
		return errors.New("cgroup v1")
	}
	for _, program := range []string{filepath.Join(BinDir(), "kubelet"), "containerd", "runc", "busybox", "openssl", "ip", "nft"} {
		if _, err := exec.LookPath(program); err != nil {
			return errors.New(filepath.Base(program))
		}
	}
	return nil
}

// Start returns a cluster that takes pods, and has the image Busybox.
func Start() (*Cluster, error) {
	if err := Check(); err != nil {
		return nil, fmt.Errorf("a cluster needs %w", err)
	}
	dir, err := os.MkdirTemp("", "kubebed")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, adminToken: rand.Text(), userToken: rand.Text(), exited: make(chan struct{})}
	for _, step := range []func() error{c.connect, c.writeFiles, c.boot, c.awaitAPI, c.importBusybox, c.awaitNode} {
		if err := step(); err != nil {
			return nil, errors.Join(fmt.Errorf("%w\n%s", err, c.logs()), c.Close())
		}
	}
	return c, nil
}

// Close ends the cluster and removes its files.
func (c *Cluster) Close() error {
	if c.relay != nil {
		c.relay.Stop()
	}
	if c.init != nil {
		_ = c.init.Process.Kill()
		<-c.exited
	}
	return errors.Join(c.cgroups.remove(), state.RemoveAll(c.dir))
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) connect() (err error) {
	c.relay, err = sshbed.NewRelay(c.dial)
	return err
}

func (c *Cluster) dial() (net.Conn, error) {
	return sshbed.DialInside(c.init.Process.Pid, c.exited, apiPort)
}

func (c *Cluster) boot() (err error) {
	if c.cgroups, err = makeCgroups(filepath.Base(c.dir)); err != nil {
		return err
	}
	log, err := os.Create(c.path("boot.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	// A cgroup namespace begins where its maker is, so that has to move first.
	const enter = `for cgroup; do echo 0 >"$cgroup/cgroup.procs"; done; exec unshare --cgroup sh -e boot.sh`
	cmd := exec.Command("/bin/sh", append([]string{"-ec", enter, "sh"}, c.cgroups.dirs...)...)
	cmd.Dir = c.dir
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.Env = []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin:" + BinDir(), "HIERARCHIES=" + strings.Join(c.cgroups.controllers, " "), "GOGC=400",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS,
	}
	if c.lifeline, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.init = cmd
	go func() {
		_ = cmd.Wait()
		close(c.exited)
	}()
	return nil
}

func (c *Cluster) awaitAPI() error {
	if err := c.await(func() error { return c.get("/readyz", nil) }); err != nil {
		return err
	}
	return os.WriteFile(c.path("api-ready"), nil, 0o600)
}

func (c *Cluster) awaitNode() error {
	return c.await(func() error {
		var node struct {
			Spec   struct{ Taints []any }
			Status struct {
				Conditions []struct{ Type, Status string }
			}
		}
		if err := c.get("/api/v1/nodes/node", &node); err != nil {
			return err
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == "Ready" && condition.Status == "True" && len(node.Spec.Taints) == 0 {
				return nil
			}
		}
		return fmt.Errorf("the node is not ready: %v", node)
	})
}

// await calls try until it succeeds.
func (c *Cluster) await(try func() error) error {
	for deadline := time.After(patience); ; {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-c.exited:
			return fmt.Errorf("the cluster has ended: %w", err)
		case <-deadline:
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// onNode runs a program in the node's namespaces.
func (c *Cluster) onNode(stdin io.Reader, args ...string) error {
	cmd := exec.Command("nsenter", append([]string{"--target", strconv.Itoa(c.init.Process.Pid), "--net", "--mount", "--"}, args...)...)
	cmd.Stdin = stdin
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", args[0], err, out)
	}
	return nil
}

// logs returns the end of each part's log.
func (c *Cluster) logs() string {
	var all strings.Builder
	paths, _ := filepath.Glob(c.path("*.log"))
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		fmt.Fprintf(&all, "== %s\n%s\n", filepath.Base(path), content[max(0, len(content)-1500):])
	}
	return all.String()
}
