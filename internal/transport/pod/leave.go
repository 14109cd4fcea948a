package pod

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

const (
	// maxLog is more than a node keeps of an output.
	maxLog = 32 << 20
	// leaveLimit bounds fetching the logs.
	leaveLimit = 2 * time.Minute
	// readerPatience is how long a run that is over waits for others who read its output.
	readerPatience = 10 * time.Second
)

var errKept = errors.New("it has work that did not fit in the result")

// withPod calls use under the lock of a run's note, if the run may still have a pod.
func (h home) withPod(ctx context.Context, run string, use func(*pod) error) error {
	note := h.note(run)
	if !note.has(made) {
		return nil
	}
	lock, err := state.Acquire(ctx, string(note), state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	node, ok := note.node()
	if !ok || !note.has(made) {
		return nil
	}
	if err := use(h.pod(node, run)); err != nil {
		return fmt.Errorf("the pod %s was not removed (%w)", kube.Name(run), err)
	}
	return nil
}

// Release removes the run's pod and keeps its logs, unless the pod is still needed. The user is then told why it stays.
func (c cluster) Release(ctx context.Context, run string) error {
	note := c.note(run)
	for began := time.Now(); note.has(made) && note.beingRead(); {
		if time.Since(began) > readerPatience {
			c.Tell("the pod %s stays, since another ferry is still reading its output; `ferry gc` removes it after that", kube.Name(run))
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return c.withPod(ctx, run, func(p *pod) error {
		err := p.leave(ctx, true)
		if !errors.Is(err, errKept) {
			return err
		}
		c.Tell("the pod %s stays until %s or `ferry drop %s`, since %v; `kubectl cp` finds that under %s/%s in its container %q",
			kube.Name(run), p.cluster.Ends.Format(time.DateTime), run, err, protocol.PodDir, protocol.PodWorkspace, kube.NodeContainer)
		return nil
	})
}

// drop removes a run's pod, if it has one, even with work that is nowhere
// else. If that fails, clean-up does it.
func drop(ctx context.Context, env *transport.Env, run string) error {
	return home{env}.withPod(ctx, run, func(p *pod) error {
		if err := p.note(run).mark(dropped); err != nil {
			return err
		}
		return p.remove(ctx)
	})
}

// leave removes the pod and keeps its logs, unless its node says that it is still needed.
func (p *pod) leave(ctx context.Context, settled bool) error {
	ctx, cancel := context.WithTimeout(ctx, leaveLimit)
	defer cancel()
	conn, err := p.execNode(ctx, protocol.LeaveVerb, "")
	if err == nil {
		stop := context.AfterFunc(ctx, conn.Close)
		err = p.takeLogs(wire.NewChannel(conn.Stream(), true), settled)
		stop()
		conn.Close()
	}
	if err != nil && !isGone(err) {
		return err
	}
	return p.remove(ctx)
}

func (p *pod) takeLogs(from *wire.Channel, settled bool) error {
	if err := wire.Send(from, protocol.Leave{Run: p.run, Settled: settled}); err != nil {
		return err
	}
	switch leaving, err := wire.Receive[protocol.Leaving](from, protocol.MaxSmall); {
	case leaving.Keep:
		return errKept
	case err != nil || !leaving.Logs:
		return err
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

// remove deletes the pod, whatever it holds. The cluster deletes its policy after it.
func (p *pod) remove(ctx context.Context) error {
	err := p.cluster.Delete(ctx, p.run)
	if err == nil {
		p.note(p.run).unmark(made)
	}
	return err
}

// purge returns when the pods and policies of runs are gone.
func (h home) purge(ctx context.Context, cluster kube.Client, runs []string) error {
	if err := cluster.Purge(ctx, runs...); err != nil {
		return err
	}
	sealed := slices.DeleteFunc(slices.Clone(runs), func(run string) bool { return !h.note(run).has(policy) })
	// A user who lacks the right to delete a policy has made none.
	if cluster.DeletePolicies(ctx, sealed...) == nil {
		for _, run := range sealed {
			h.note(run).unmark(policy)
		}
	}
	return nil
}
