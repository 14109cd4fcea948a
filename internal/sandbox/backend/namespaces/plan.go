//go:build linux

package namespaces

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/lending"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// mountPlan is the plan for init, with what ferry has learnt and opened while making it.
type mountPlan struct {
	control.MountPlan
	lending *lending.Plan
	secrets lending.Secrets
	// sent has a descriptor for each of Mounts that is Sent.
	sent []int
	// notices are for the user.
	notices []string
	// droppedLayer says that the changes to a dependency folder were dropped, though the folder itself is unchanged.
	droppedLayer bool
}

// planMounts decides what a sandbox shows, and makes the folders that init will need for that.
func planMounts(config sandbox.Config, id identity) (*mountPlan, error) {
	for _, folder := range []*string{&config.Workspace, &config.Home, &config.Scratch} {
		resolved, ok := sys.Resolve(*folder)
		if !ok {
			return nil, fmt.Errorf("the folder %q is missing", *folder)
		}
		*folder = resolved
	}
	lent, err := lending.NewPlan(config)
	if err != nil {
		return nil, err
	}
	// The search goes on beside the rest, and has ended when this function returns.
	search := sync.OnceValues(func() (lending.Secrets, error) { return lent.Search(config) })
	awaitSearch := func() { _, _ = search() } // the call that uses the secrets handles the error
	go awaitSearch()
	defer awaitSearch()
	login := lent.Login()
	own, err := ownMounts(config, login.Home)
	if err != nil {
		return nil, err
	}
	if config.DockerStore != "" {
		engines, err := dockerMounts(config, id.Host)
		if err != nil {
			return nil, err
		}
		own = append(own, engines...)
	}
	inherited, err := inheritedMounts(config, login.Home)
	if err != nil {
		return nil, err
	}
	mounts, err := lent.Mounts(slices.Concat(own, inherited, gpuMounts(config.GPUs)), config.Layout)
	if err != nil {
		return nil, err
	}
	id.Groups = config.GPUs.Groups
	plan := &mountPlan{lending: lent, MountPlan: control.MountPlan{
		Identity: id.Identity, Subordinate: id.subordinate,
		Stage: filepath.Join(config.Scratch, "root"), Mounts: mounts, Etc: login.EtcFiles(id.Inside), Path: lent.Path(),
	}}
	if err := plan.prepare(config, search); err != nil {
		sys.CloseFDs(plan.sent...)
		return nil, err
	}
	// Filling a tree removes what it does not know, so mount points in the workspace must be made afterwards.
	inWorkspace := func(m control.Mount) bool { return m.Kind == control.Alias || m.IsDependency() }
	if len(config.Layout) > 0 || slices.ContainsFunc(mounts, inWorkspace) {
		config.AwaitTrees()
	}
	return plan, nil
}

// ownMounts returns the mounts of the run's own folders. home is the path of the private home inside.
func ownMounts(config sandbox.Config, home string) (mounts []control.Mount, err error) {
	taken := []string{protocol.Program, control.NodeProfile, control.OwnEtc, protocol.ShownDir}
	for _, bind := range config.ReadOnly {
		if target := filepath.Clean(bind.Target); !sys.Below(target, control.FerryDir) || slices.Contains(taken, target) {
			return nil, fmt.Errorf("%q is no free path under %s", bind.Target, control.FerryDir)
		}
	}
	writable, err := config.MakeWritableBinds(home)
	if err != nil {
		return nil, err
	}
	for _, bind := range writable {
		mounts = append(mounts, control.Mount{Kind: control.Writable, Source: bind.Source, Target: bind.Target})
	}
	for _, bind := range config.FerryBinds() {
		mounts = append(mounts, control.Mount{Kind: control.ReadOnly, Source: bind.Source, Target: filepath.Clean(bind.Target)})
	}
	return mounts, nil
}

// prepare makes what the mounts need on the node: the stage, idmapped mounts, overlay layers, and covers for secrets.
func (plan *mountPlan) prepare(config sandbox.Config, search func() (lending.Secrets, error)) (err error) {
	if err := os.Mkdir(plan.Stage, 0o700); err != nil {
		return err
	}
	replaced := plan.keepReplacements(config)
	if err := plan.mapOwners(); err != nil {
		return err
	}
	if err := plan.checkWritableForDocker(); err != nil {
		return err
	}
	if err := plan.addLayers(config, replaced); err != nil {
		return err
	}
	plan.inheritLayers(config)
	if plan.secrets, err = search(); err != nil {
		return err
	}
	return plan.secrets.Cover(plan.Mounts, plan.Identity.Host, config.Scratch)
}

// send gives init the plan and its descriptors, and returns init's report about overlays with the descriptors of that.
// It ignores a broken connection: waiting for the next report finds that init has gone, and why.
func (plan *mountPlan) send(conn *control.Conn) (built control.Report, fds []int, err error) {
	defer sys.CloseFDs(plan.sent...)
	_ = conn.Send(plan.MountPlan)
	for fds := range slices.Chunk(plan.sent, control.MaxSentFDs) {
		_ = conn.Send(true, fds...) // descriptors need a message to travel with
	}
	if plan.HasOverlays() {
		fds, _ = conn.Receive(&built)
	}
	return built, fds, built.Err()
}
