package kube

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

var create = []string{"create", "--validate=false", "--filename=-"}

// Create makes the pod for a run.
func (c Client) Create(ctx context.Context, start *protocol.Start) error {
	const tries = 8
	for try := 1; ; try++ {
		// Pods that come at once contend for their quota's record.
		if err := c.submit(ctx, start, create...); !errors.Is(err, errConflict) || try == tries {
			return err
		}
		time.Sleep(rand.N(time.Duration(try) * 200 * time.Millisecond))
	}
}

// submit sends the pod's manifest. If the cluster refuses that, it fits the pod to the namespace's LimitRanges and tries once more.
func (c Client) submit(ctx context.Context, start *protocol.Start, args ...string) error {
	err := c.run(ctx, c.withGPUs(c.manifest(start, nil), start.Sandbox.GPUs), nil, args...)
	if err == nil || errors.Is(err, wire.ErrLost) || errors.Is(err, errConflict) {
		return err
	}
	ranges := c.limitRanges(ctx)
	if len(ranges) == 0 {
		return err
	}
	return c.run(ctx, c.withGPUs(c.manifest(start, ranges), start.Sandbox.GPUs), nil, args...)
}

// Check says what would keep a run's pod from being made or reached. It makes nothing.
func (c Client) Check(ctx context.Context, start *protocol.Start) error {
	if err := c.submit(ctx, start, append(create, "--dry-run=server")...); err != nil {
		return err
	}
	for _, right := range [][]string{{"create", "pods", "--subresource=exec"}, {"watch", "pods"}, {"delete", "pods"}} {
		if c.run(ctx, nil, nil, append([]string{"auth", "can-i"}, right...)...) != nil {
			return fault.New(fault.NoNode, "forbidden: you lack the right %v there", right).
				WithHint("ask for the rights in ferry's deploy/role.yaml")
		}
	}
	return nil
}

// Pod returns a run's pod, or nil if the cluster that it was made in has none.
func (c Client) Pod(ctx context.Context, run string) (pod *Pod, err error) {
	if err := c.run(ctx, nil, &pod, "get", "pod", Name(run), "--ignore-not-found"); err != nil || pod != nil {
		return pod, err
	}
	return nil, c.checkServer(ctx)
}

// checkServer fails if the context now leads to another cluster, whose lack of a pod would prove nothing.
func (c Client) checkServer(ctx context.Context) error {
	now, err := c.Locate(ctx)
	if err == nil && now.Server != c.Server {
		const text = "the context %q led to %s when the run started, and now leads to %s, which has no such pod"
		return fault.New(fault.NoNode, text, c.Context, c.Server, now.Server).
			WithHint("point the context back, or if that cluster is gone, `ferry drop` the run")
	}
	return err
}

// Pods lists ferry's pods in the namespace, every user's.
func (c Client) Pods(ctx context.Context) ([]*Pod, error) {
	var list struct{ Items []*Pod }
	err := c.run(ctx, nil, &list, "get", "pods", "--selector="+managerLabel+"=ferry,"+runLabel)
	return list.Items, err
}

// Delete has a run's pod removed, if there is one.
func (c Client) Delete(ctx context.Context, run string) error {
	return c.run(ctx, nil, nil, "delete", "pod", Name(run), "--ignore-not-found", "--wait=false")
}

// Purge is Delete for several runs, and returns when their pods are gone.
func (c Client) Purge(ctx context.Context, runs ...string) error {
	return c.deleteAll(ctx, "pods", runs)
}

func (c Client) deleteAll(ctx context.Context, kind string, runs []string, flags ...string) error {
	if len(runs) == 0 {
		return nil
	}
	selector := fmt.Sprintf("--selector=%s=ferry,%s in (%s)", managerLabel, runLabel, strings.Join(runs, ","))
	return c.run(ctx, nil, nil, append([]string{"delete", kind, selector, "--ignore-not-found"}, flags...)...)
}
