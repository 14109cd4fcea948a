package reach

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

const (
	// maxLog is more than a node keeps of an output.
	maxLog = 32 << 20
	// leaveLimit bounds fetching the logs.
	leaveLimit = 2 * time.Minute
)

var errKept = errors.New("it has work that did not fit in the result")

func (d *Dialer) releasePod(ctx context.Context, run string) error {
	if !d.note(run).made() {
		return nil
	}
	lock, err := state.Acquire(ctx, string(d.note(run)), state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	p, ok := d.madePod(run)
	if !ok {
		return nil
	}
	switch err := p.leave(ctx, true); {
	case errors.Is(err, errKept):
		return fault.New(fault.Refused, "the pod %s stays until %s, since %w; `kubectl cp` finds that under %s/%s in its container %q",
			kube.Name(run), p.cluster.Ends.Format(time.DateTime), err, protocol.PodDir, protocol.PodWorkspace, kube.NodeContainer)
	case err != nil:
		return fault.New(fault.NoNode, "the pod %s was not removed (%w); `ferry gc` does that", kube.Name(run), err)
	}
	return nil
}

// leave removes the pod and keeps its logs, unless its node says that it is still needed.
func (p *pod) leave(ctx context.Context, settled bool) error {
	ctx, cancel := context.WithTimeout(ctx, leaveLimit)
	defer cancel()
	conn, err := p.play(ctx, protocol.LeaveVerb, "")
	if err == nil {
		stop := context.AfterFunc(ctx, conn.Close)
		err = p.takeLogs(wire.NewChannel(stream{conn}, true), settled)
		stop()
		conn.Close()
	}
	if err != nil && !isGone(err) {
		return err
	}
	return p.remove(ctx, false)
}

func (p *pod) takeLogs(from *wire.Channel, settled bool) error {
	if err := wire.Send(from, protocol.Leave{Run: p.run, Settled: settled}); err != nil {
		return err
	}
	if leaving, err := wire.Receive[protocol.Leaving](from, protocol.MaxSmall); err != nil || leaving.Keep {
		return cmp.Or(err, errKept)
	}
	for _, path := range p.note(p.run).logs() {
		content, err := from.ReceiveBytes(maxLog)
		if err == nil {
			err = state.Write(path, content, state.Disposable)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the pod, whatever it holds. With wait, its name is free afterwards.
func (p *pod) remove(ctx context.Context, wait bool) error {
	note := p.note(p.run)
	// A policy outlasts whatever of a command may still be running.
	err := p.cluster.Delete(ctx, p.run, wait || note.hasPolicy() && p.commandMayRun(ctx))
	if err == nil && note.hasPolicy() {
		err = p.cluster.DeletePolicy(ctx, p.run)
	}
	if err == nil {
		note.forgetPod()
	}
	return err
}

func (p *pod) commandMayRun(ctx context.Context) bool {
	found, err := p.cluster.Pod(ctx, p.run)
	return err != nil || found != nil && found.CommandRuns()
}

// collectPods cleans up after every run of this home's on a cluster of node's name.
func (d *Dialer) collectPods(ctx context.Context, node config.Node, request protocol.Collect) (reply protocol.Reply, err error) {
	type place struct{ kubeconfig, context, namespace, claim string }
	var runs []string
	places := map[place][]*pod{}
	for _, run := range d.notedRuns() {
		if at, ok := d.note(run).node(); ok && at.Name == node.Name {
			key := place{at.Kubernetes.Kubeconfig, at.Kubernetes.Context, at.Kubernetes.Namespace, at.Kubernetes.Claim}
			runs, places[key] = append(runs, run), append(places[key], d.pod(at, run))
		}
	}
	for place, pods := range places {
		err = cmp.Or(err, sweep(ctx, pods, request.Settled))
		if place.claim != "" {
			freed, claimErr := collectClaim(ctx, pods, request)
			reply.Freed, err = reply.Freed+freed, cmp.Or(err, claimErr)
		}
	}
	reply.Freed += d.forgetOld(runs, request.MaxAge)
	return reply, err
}

// sweep removes those of pods, all of one namespace, that nobody needs. It also
// removes anyone's that are past their deadline, since their home may be gone.
func sweep(ctx context.Context, pods []*pod, settled []string) error {
	cluster := pods[0].cluster
	pods = slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !p.note(p.run).made() })
	errs := make([]error, len(pods))
	inTurns(len(pods), func(i int) { errs[i] = pods[i].collect(ctx, slices.Contains(settled, pods[i].run)) })
	all, err := cluster.Pods(ctx)
	for _, found := range all {
		if found.Expired() && state.IsKey(found.Run()) {
			errs = append(errs, cluster.Delete(ctx, found.Run(), false))
		}
	}
	if len(pods) == 0 {
		return nil // a cluster that has nothing of this home's need not exist any more
	}
	return cmp.Or(cmp.Or(errs...), err)
}

func (p *pod) collect(ctx context.Context, settled bool) error {
	lock, err := state.TryLock(string(p.note(p.run)), state.Exclusive)
	if err != nil {
		return nil //nolint:nilerr // another process is making or removing it
	}
	defer lock.Release()
	switch found, err := p.cluster.Pod(ctx, p.run); {
	case err != nil:
		return err
	case found == nil || found.Fate() != "" || !found.HasNode():
		return p.remove(ctx, false)
	}
	if err := p.leave(ctx, settled); !errors.Is(err, errKept) {
		return err
	}
	return nil
}

// collectClaim cleans up the stores that pods have used, in a pod like the latest of them.
func collectClaim(ctx context.Context, pods []*pod, request protocol.Collect) (int64, error) {
	// A pod that never ran may have had an image that does not exist.
	pods = slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !state.Exists(p.note(p.run).logs()[0]) })
	if len(pods) == 0 {
		return 0, nil
	}
	latest := slices.MaxFunc(pods, func(a, b *pod) int { return a.cluster.Ends.Compare(b.cluster.Ends) })
	settings := *latest.node.Kubernetes
	settings.Deadline = time.Hour
	latest.node.Kubernetes = &settings
	p := latest.pod(latest.node, newPodID())
	// No command runs in it. The limits are there for a quota that wants some.
	start := &protocol.Start{Run: p.run, Sandbox: protocol.Sandbox{Image: cmp.Or(settings.ShellImage, settings.Image), Direct: true, CPUs: 0.01, Memory: 64 << 20}}
	conn, reply, err := p.launch(ctx, start, protocol.Request{Collect: &request})
	if err != nil {
		return 0, fmt.Errorf("cleaning up the claim %q: %w", settings.Claim, err)
	}
	conn.Close()
	return reply.Freed, p.remove(ctx, false)
}

// newPodID names a pod that is no run's.
func newPodID() string { return state.Key(rand.Text())[:12] }
