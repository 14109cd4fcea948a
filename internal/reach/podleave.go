package reach

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
	// readerPatience is how long a run that is over waits for others who read its output.
	readerPatience = 10 * time.Second
)

var errKept = errors.New("it has work that did not fit in the result")

// withPod calls part under the lock of a run's note, if the run may still have a pod.
func (d *Dialer) withPod(ctx context.Context, run string, part func(*pod) error) error {
	note := d.note(run)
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
	if err := part(d.pod(node, run)); err != nil {
		return fmt.Errorf("the pod %s was not removed (%w)", kube.Name(run), err)
	}
	return nil
}

func (d *Dialer) releasePod(ctx context.Context, run string) error {
	for began := time.Now(); d.note(run).has(made) && d.note(run).beingRead(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > readerPatience {
			d.Tell("the pod %s stays, since another ferry is still reading its output; `ferry gc` removes it after that", kube.Name(run))
			return nil
		}
	}
	return d.withPod(ctx, run, func(p *pod) error {
		err := p.leave(ctx, true)
		if !errors.Is(err, errKept) {
			return err
		}
		d.Tell("the pod %s stays until %s or `ferry drop %s`, since %v; `kubectl cp` finds that under %s/%s in its container %q",
			kube.Name(run), p.cluster.Ends.Format(time.DateTime), run, err, protocol.PodDir, protocol.PodWorkspace, kube.NodeContainer)
		return nil
	})
}

// DropPod removes a run's pod, if it has one, even with work that is nowhere
// else. If that fails, clean-up does it.
func (d *Dialer) DropPod(ctx context.Context, run string) error {
	return d.withPod(ctx, run, func(p *pod) error {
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
func (d *Dialer) purge(ctx context.Context, cluster kube.Client, runs []string) error {
	if err := cluster.Purge(ctx, runs...); err != nil {
		return err
	}
	sealed := slices.DeleteFunc(slices.Clone(runs), func(run string) bool { return !d.note(run).has(policy) })
	// A user who lacks the right to delete a policy has made none.
	if cluster.DeletePolicies(ctx, sealed...) == nil {
		for _, run := range sealed {
			d.note(run).unmark(policy)
		}
	}
	return nil
}
