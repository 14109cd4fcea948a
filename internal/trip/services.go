package trip

import (
	"archive/tar"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/compose"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/fleet"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/recipe"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/transport"
)

// services are what a Spec's compose files describe.
type services struct {
	protocol.Services
	// builds has those of their images that are not pulled, by name.
	builds map[string]*recipe.Order
	// trees are what they were read from.
	trees []compose.Tree
	// passed are the variables that were there to fill in.
	passed []string
}

// inPod returns them as a pod needs them.
func (s services) inPod() protocol.PodServices {
	var secrets []protocol.PassedSecret
	for _, variable := range s.passed {
		name, _, _ := strings.Cut(variable, "=")
		for _, text := range secret.Values(".env", []byte(variable)) {
			secrets = append(secrets, protocol.PassedSecret{Variable: name, Text: string(text)})
		}
	}
	return protocol.PodServices{
		Services: s.Services, Built: slices.Collect(maps.Keys(s.builds)), Secrets: secrets,
		Copy: func(archive *tar.Writer, source, name string) error {
			return compose.Copy(s.trees, archive, source, name)
		},
	}
}

// readServices reads the compose files from the snapshots. They need the user's trust after a landing, as any recipe does.
func (all *snapshots) readServices(ctx context.Context, s *spec.Spec) (read services, err error) {
	if len(s.Sandbox.Services) == 0 {
		return read, nil
	}
	read.builds = map[string]*recipe.Order{}
	forServices := *s
	forServices.Image = spec.Image{Files: slices.Clone(s.Sandbox.Services)}
	request := compose.Request{
		Files: s.Sandbox.Services, Own: s.Sandbox.OwnService, Idle: s.Sandbox.IdleServices,
		Variables: s.ComposeVariables(), AtHome: s.HomeVariables(), Notice: s.Call.Notice,
		Obey: func(path string) { forServices.Image.Files = append(forServices.Image.Files, path) },
		Build: func(r *recipe.Recipe) (string, error) {
			forBuild := forServices
			forBuild.Image.Recipe = r
			own := &snapshots{list: all.list, records: all.records}
			if err := own.orderImage(ctx, &forBuild); err != nil {
				return "", err
			}
			read.builds[own.image.Image] = own.image
			return own.image.Image, nil
		},
	}
	for i, snapshot := range all.list {
		if !s.Trees[i].IsSynced() {
			request.Trees = append(request.Trees, spec.ComposeTree(snapshot))
		}
	}
	read.trees = request.Trees
	read.passed = request.Variables
	if read.Services, err = compose.Read(request); err != nil {
		return read, err
	}
	if err := checkLanded(&forServices, nil, nil); err != nil {
		return read, err
	}
	return read, all.checkInheritedFiles(ctx, s, forServices.Image.Files)
}

// checkInheritedFiles refuses compose files that the runs which this one goes on from have changed, unless the checkout has that change.
func (all *snapshots) checkInheritedFiles(ctx context.Context, s *spec.Spec, files []string) error {
	for _, step := range all.records[0].Earlier {
		for _, change := range step.Changes {
			if slices.Contains(files, change.Path) && !landing.IsAt(ctx, s.Dir, change.Path, all.list[0].Manifest.Find(change.Path)) {
				const text = "run %s has changed %q, which says what is pulled and built; nothing was started"
				return fault.New(fault.Refused, text, s.Earlier.ID, change.Path).
					WithHint("apply that run, read the change, and accept it with `ferry trust`")
			}
		}
	}
	return nil
}

// chooseServiceImages has the placer claim the services' images too, and says how a node is to get them.
func (t traveller) chooseServiceImages(ctx context.Context, placer *fleet.Placer, future *futureSnapshots) error {
	if len(t.spec.Sandbox.Services) == 0 {
		return nil
	}
	taken, err := future.get(ctx)
	if err != nil {
		return err
	}
	placer.Start.Pod.Services = taken.services.inPod
	box := &placer.Start.Sandbox
	var orders []transport.Order
	for _, service := range taken.services.List {
		if slices.Contains(box.ServiceImages, service.Image) {
			continue
		}
		box.ServiceImages = append(box.ServiceImages, service.Image)
		order := transport.Order{
			Provision: protocol.Provision{Kind: box.Kind, Image: service.Image},
			Files:     func(io.Writer) error { return nil },
			Log:       func(line string) { t.call.Notify(call.Event{Phase: call.Preparing, Log: line}) },
		}
		if build := taken.services.builds[service.Image]; build != nil {
			order.Build = &build.Build
			order.Files = build.WriteFiles
		}
		orders = append(orders, order)
	}
	placer.ServiceOrders = func(node config.Node) []transport.Order {
		t.call.Notice("getting the services' images on %s", node.Name)
		return orders
	}
	return nil
}
