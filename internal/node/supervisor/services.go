//go:build linux

package supervisor

import (
	"context"

	"github.com/ferry/ferry/internal/node/supervisor/services"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/backend/container"
	"github.com/ferry/ferry/internal/sandbox/subid"
)

// findServiceHost returns nil for a run without services, and in a pod, where the cluster has started them.
// It refuses before any file travels, so that another node can be tried.
func findServiceHost(ctx context.Context, spec protocol.Sandbox, nodeDir, kind string) (*container.ServiceHost, error) {
	if len(spec.Services) == 0 || kind == "pod" {
		return nil, nil
	}
	if subid.IsMapped() {
		kind = protocol.Docker
	}
	return container.NewServiceHost(ctx, sandbox.Request{Spec: spec, NodeDir: nodeDir}, kind)
}

// startServices returns when the trip's services are ready. No command has run, so none can change a path that they mount.
func (r *run) startServices(ctx context.Context, live *liveSandbox) (err error) {
	all := live.trip.Services
	if len(all.List) == 0 {
		return nil
	}
	defer r.timings.begin("services")()
	// They start empty, so what a set-up has put in them is gone.
	r.trees.Workspace.OutdateSetup()
	if r.serviceHost == nil {
		live.services, err = services.JoinInPod(services.Config{Services: all, Sandbox: live.box, Gateway: live.gateway})
		return err
	}
	if r.origin != nil {
		r.notices.add("the fork's services have started anew, without the data of the session's")
	}
	if err := r.makeServiceMountPoints(all.List); err != nil {
		return err
	}
	live.services, err = services.Start(ctx, services.Config{
		Services: all, Host: r.serviceHost, Run: r.folder.ID(), Dir: r.folder.Path("services"),
		Workspace: r.trees.Workspace.Root(), Shown: r.folder.Shown(), Sandbox: live.box, Gateway: live.gateway,
	})
	return err
}

// reportServices tells of the services that have failed under a run's command, which has ended.
func (s *steps) reportServices() {
	if s.command == nil {
		return
	}
	for _, line := range s.live.services.Failures() {
		s.command.Release()
		s.console.Say(line)
	}
}
