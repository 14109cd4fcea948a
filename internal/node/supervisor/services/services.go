//go:build linux

// Package services runs the services of a compose file beside a sandbox.
//
// Each has a container with nothing but a loopback, whose process 1 is ferry's init. So it ends with the supervisor, and the
// supervisor needs no engine to start its program, to check its health, or to connect to it. Every connection between the command,
// the services and the proxy is carried by the supervisor. A pod's services are the cluster's to run: see [JoinInPod].
package services

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/supervisor/gateway"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/backend/container"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// Config says what the services run beside.
type Config struct {
	protocol.Services
	// Host is nil in a pod.
	Host *container.ServiceHost
	Run  string
	// Dir is a folder to make, for the containers' own files. Workspace and Shown are as in a sandbox.Config.
	Dir, Workspace, Shown string
	// Sandbox is the command's, in which nothing has run yet.
	Sandbox *sandbox.Sandbox
	Gateway *gateway.Gateway
}

// A Group is a run's services. The methods of a nil one do nothing.
type Group struct {
	config   Config
	services []*service
	// alive ends when the group is closed.
	alive context.Context
	end   context.CancelFunc
	// running counts the goroutines that keep the services' programs.
	running   sync.WaitGroup
	listeners []net.Listener
	leaves    []func()
}

// Start returns when every service is ready: healthy if it has a health check, and else started. With no services it returns nil.
func Start(ctx context.Context, config Config) (*Group, error) {
	if len(config.List) == 0 {
		return nil, nil
	}
	g := &Group{config: config}
	g.alive, g.end = context.WithCancel(context.Background())
	if err := g.start(ctx); err != nil {
		g.Close()
		cause := fault.From(err, fault.Uncontained)
		return nil, fault.New(cause.Code, "%s", err.Error()).
			WithHint("%s", cmp.Or(cause.Hint, "the command has not started; check that `docker compose up` works on the node"))
	}
	return g, nil
}

func (g *Group) start(ctx context.Context) error {
	c := g.config
	logs := filepath.Join(c.Shown, protocol.ServiceLogs)
	if err := errors.Join(os.Mkdir(c.Dir, 0o700), sys.MakeFolder(logs, 0o755)); err != nil {
		return err
	}
	shown := container.ServiceConfig{Run: c.Run, Dir: c.Dir, Workspace: c.Workspace, Shown: c.Shown, Hosts: g.hostsFile}
	boxes, err := c.Host.Start(ctx, shown, c.List)
	if err != nil {
		return err
	}
	for i, box := range boxes {
		g.services = append(g.services, newService(c.List[i], box, c.Gateway.TrustEnv(), logs))
	}
	if err := g.connect(); err != nil {
		return err
	}
	starting, ctx := errgroup.WithContext(ctx)
	for _, s := range g.services {
		starting.Go(func() error { return g.bringUp(ctx, s) })
	}
	return starting.Wait()
}

// bringUp starts a service once those that it depends on allow that, and returns when it is ready.
func (g *Group) bringUp(ctx context.Context, s *service) error {
	for _, need := range s.Needs {
		if err := g.find(need.Service).await(ctx, need.Condition); err != nil && !need.Optional {
			s.giveUp(err)
			return err
		}
	}
	if err := s.start(g.alive, &g.running); err != nil {
		return err
	}
	err := s.becomeHealthy(ctx)
	if g.isOptional(s) && ctx.Err() == nil {
		return nil
	}
	return err
}

func (g *Group) find(name string) *service {
	return g.services[slices.IndexFunc(g.services, func(s *service) bool { return s.Name == name })]
}

// isOptional reports whether some services depend on s, and all of them can do without it.
func (g *Group) isOptional(s *service) bool {
	optional := false
	for _, other := range g.services {
		for _, need := range other.Needs {
			if need.Service == s.Name && !need.Optional {
				return false
			}
			optional = optional || need.Service == s.Name
		}
	}
	return optional
}

// Failures says, a line each, which services have failed since they were ready.
func (g *Group) Failures() (lines []string) {
	for i := 0; g != nil && i < len(g.services); i++ {
		if err := g.services[i].failure(); err != nil {
			lines = append(lines, fmt.Sprint(err))
		}
	}
	return lines
}

// Close returns when nothing of the services is left.
func (g *Group) Close() {
	if g == nil {
		return
	}
	g.end()
	for _, listener := range g.listeners {
		_ = listener.Close()
	}
	for _, leave := range g.leaves {
		leave()
	}
	var closing sync.WaitGroup
	for _, s := range g.services {
		closing.Go(func() { _ = s.box.Close() })
	}
	closing.Wait()
	g.running.Wait()
	if g.config.Host != nil {
		g.config.Host.Remove(g.config.Run, g.config.List)
	}
}
