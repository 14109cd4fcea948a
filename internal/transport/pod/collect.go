package pod

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// Collect cleans up after every run of this home's on a cluster of this name,
// wherever the name has led. It goes on past a failure, and returns the first.
func (c cluster) Collect(ctx context.Context, request protocol.Collect) (freed int64, err error) {
	type place struct{ kubeconfig, context, namespace, claim string }
	var runs []string
	places := map[place][]*pod{}
	for _, run := range c.notedRuns() {
		if at, ok := c.note(run).node(); ok && at.Name == c.node.Name {
			key := place{at.Kubernetes.Kubeconfig, at.Kubernetes.Context, at.Kubernetes.Namespace, at.Kubernetes.Claim}
			runs = append(runs, run)
			places[key] = append(places[key], c.pod(at, run))
		}
	}
	var errs []error
	for place, pods := range places {
		errs = append(errs, c.sweep(ctx, pods, request.Settled))
		if place.claim != "" {
			onClaim, err := collectClaim(ctx, pods, request)
			freed += onClaim
			errs = append(errs, err)
		}
	}
	freed += c.forgetOld(runs, request.MaxAge)
	return freed, cmp.Or(errs...)
}

// sweep removes those of pods, all of one namespace, that nobody needs. It also
// removes anyone's that are past their deadline, since their home may be gone.
func (h home) sweep(ctx context.Context, pods []*pod, settled []string) error {
	cluster := pods[0].cluster
	listed, err := cluster.Pods(ctx)
	if err != nil {
		// A cluster need not answer if it has ended every pod of this home's by now.
		if !slices.ContainsFunc(pods, func(p *pod) bool { return p.note(p.run).has(made) && time.Now().Before(p.cluster.Ends) }) {
			err = nil
		}
		return err
	}
	errs := make([]error, len(pods))
	inTurns(len(pods), func(i int) { errs[i] = pods[i].collect(ctx, slices.Contains(settled, pods[i].run)) })
	var unwanted []string
	for _, found := range listed {
		if found.Expired() && state.IsKey(found.Run()) {
			unwanted = append(unwanted, found.Run())
		}
	}
	for _, p := range pods {
		note := p.note(p.run)
		lingers := note.has(policy) || slices.ContainsFunc(listed, func(found *kube.Pod) bool { return found.Run() == p.run })
		if lingers && !state.Busy(string(note)) && !note.has(made) {
			unwanted = append(unwanted, p.run)
		}
	}
	errs = append(errs, h.purge(ctx, cluster, unwanted))
	return cmp.Or(errs...)
}

// collect removes the pod, unless it is in use or has a result that home still wants.
func (p *pod) collect(ctx context.Context, settled bool) error {
	note := p.note(p.run)
	lock, err := state.TryLock(string(note), state.Exclusive)
	defer lock.Release()
	if err != nil || !note.has(made) {
		return nil //nolint:nilerr // another process is making or removing it
	}
	if !note.has(reached) || note.has(dropped) {
		return p.remove(ctx)
	}
	if note.beingRead() {
		return nil
	}
	if err := p.leave(ctx, settled); !errors.Is(err, errKept) {
		return err
	}
	return nil
}

// collectClaim cleans up the stores that pods have used, in a pod like the latest of them.
func collectClaim(ctx context.Context, pods []*pod, request protocol.Collect) (int64, error) {
	// A pod that never ran may have had an image that does not exist.
	pods = slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !p.note(p.run).has(reached) })
	if len(pods) == 0 {
		return 0, nil
	}
	latest := slices.MaxFunc(pods, func(a, b *pod) int { return a.cluster.Ends.Compare(b.cluster.Ends) })
	settings := *latest.node.Kubernetes
	settings.Deadline = time.Hour
	latest.node.Kubernetes = &settings
	p := latest.pod(latest.node, newPodID())
	// No command runs in it. The limits are there for a quota that wants some.
	box := protocol.Sandbox{Image: cmp.Or(settings.ShellImage, settings.Image), Direct: true, CPUs: 0.01, Memory: 64 << 20}
	start := &protocol.Start{Run: p.run, Sandbox: box}
	conn, reply, err := p.launch(ctx, start, protocol.Request{Collect: &request})
	if err != nil {
		return 0, fmt.Errorf("cleaning up the claim %q: %w", settings.Claim, err)
	}
	conn.Close()
	if err := p.purge(ctx, p.cluster, []string{p.run}); err != nil {
		return 0, err
	}
	return reply.Freed, state.RemoveAll(string(p.note(p.run)))
}

// newPodID names a pod that is no run's.
func newPodID() string { return state.Key(rand.Text())[:12] }
