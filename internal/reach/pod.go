package reach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// Gone is the error for a run whose pod has ended, and with it all that had not come home.
type Gone struct{ fault *fault.Error }

func (e *Gone) Error() string { return e.fault.Error() }

func (e *Gone) Unwrap() error { return e.fault }

func isGone(err error) bool {
	_, gone := errors.AsType[*Gone](err)
	return gone
}

// Deadline returns when a run's node ends, with any result that is still on it, or the zero time.
func Deadline(node config.Node) time.Time {
	if node.Kubernetes == nil {
		return time.Time{}
	}
	return node.Kubernetes.Ends
}

// Locate pins a cluster to where kubectl's config leads now, and names it for that.
// Other nodes are returned as they are.
func (d *Dialer) Locate(ctx context.Context, node config.Node) (config.Node, error) {
	if node.Kubernetes == nil || node.Kubernetes.Located() {
		return node, nil
	}
	located, err := kube.Client{Kubernetes: node.Kubernetes}.Locate(ctx)
	if err != nil {
		return node, err
	}
	if node.Kubernetes = located; config.IsClusterAddress(node.Name) {
		node.Name = config.KubernetesScheme + located.Context + "/" + located.Namespace
	}
	return node, nil
}

// A pod is the node of one run.
type pod struct {
	*Dialer
	node    config.Node
	cluster kube.Client
	run     string
}

func (d *Dialer) pod(node config.Node, run string) *pod {
	node.Path = "/" // anything, so that the node does not ask the image's shell for one
	return &pod{d, node, kube.Client{Kubernetes: node.Kubernetes}, run}
}

func (d *Dialer) dialPod(ctx context.Context, node config.Node, request protocol.Request) (*Conn, protocol.Reply, error) {
	switch {
	case request.Start != nil:
		start := *request.Start
		start.Sandbox.Image = cmp.Or(start.Sandbox.Image, node.Kubernetes.Image)
		start.Program, request.Start = "", &start // only the command's container knows what it has
		return d.pod(node, start.Run).launch(ctx, &start, request)
	case request.Attach != nil:
		return d.pod(node, request.Attach.Run).serve(ctx, request)
	case request.Fetch != nil:
		return d.pod(node, request.Fetch.Run).serve(ctx, request)
	}
	return nil, protocol.Reply{}, errors.New("a cluster has a node only for a run")
}

// exec runs a program in one of the pod's containers, and returns what follows
// its marker. Nothing but ferry's own words go in args, since clusters log them.
func (p *pod) exec(ctx context.Context, container, input string, args ...string) (*Conn, string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, kube.AnswerDeadline, fmt.Errorf("%w: no answer in %v", wire.ErrLost, kube.AnswerDeadline))
	defer cancel()
	cmd := p.cluster.Command(context.Background(), append([]string{"exec", "--stdin", "--container=" + container, kube.Name(p.run), "--"}, args...)...)
	conn, err := start(p.node, cmd)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, "", kube.NoKubectl()
	} else if err != nil {
		return nil, "", err
	}
	conn.sent += int64(len(input))
	word, err := conn.greet(ctx, input)
	if unreachable, ok := errors.AsType[*Unreachable](err); ok {
		err = kube.Explain(unreachable.All)
	}
	return conn, word, err
}

// play starts one of the node program's parts. If that fails for good, the error is a *Gone.
func (p *pod) play(ctx context.Context, verb, input string) (*Conn, error) {
	conn, word, err := p.exec(ctx, kube.NodeContainer, input, kube.Program, verb, protocol.PodDir)
	if err == nil && word != protocol.Ready {
		err = fmt.Errorf("%w: the node answered %.80q", wire.ErrProtocol, word)
	}
	if err == nil || ctx.Err() != nil {
		return conn, err
	}
	found, getErr := p.cluster.Pod(ctx, p.run)
	if getErr != nil {
		return nil, getErr
	}
	return nil, cmp.Or(p.gone(found), err)
}

// gone returns a *Gone if found, what the cluster has of the pod, leaves no hope.
func (p *pod) gone(found *kube.Pod) error {
	const sooner = "fetch results sooner, or set a longer `deadline` under [kubernetes] in the config"
	fate, hint := found.Fate(), "run it again"
	switch ends := p.cluster.Ends; {
	case fate == "":
		return nil
	case found != nil && found.Expired():
		hint = sooner
	case found == nil && !ends.IsZero() && time.Now().After(ends):
		// Anyone's clean-up removes a pod that has expired, and its status with it.
		fate, hint = "is gone, and its deadline has passed", sooner
	}
	return &Gone{fault.New(fault.Transfer, "the pod of run %s %s; the edits and output that had not come home are lost, and nothing here was changed", p.run, fate).WithHint("%s", hint)}
}

func (p *pod) serve(ctx context.Context, request protocol.Request) (*Conn, protocol.Reply, error) {
	first, err := encode(p.node, request)
	if err != nil {
		return nil, protocol.Reply{}, err
	}
	return awaitReply(ctx, func() (*Conn, error) {
		conn, err := p.play(ctx, protocol.ServeVerb, string(first))
		if err == nil && (request.Start != nil && request.Start.View.Output || request.Attach != nil && request.Attach.Output) {
			conn.release = p.note(p.run).beginReading()
		}
		return conn, err
	})
}

// probePods says which of runs have ended. One whose pod is gone has.
func (d *Dialer) probePods(ctx context.Context, node config.Node, runs []string) (protocol.Reply, error) {
	ended, errs := make([]bool, len(runs)), make([]error, len(runs))
	inTurns(len(runs), func(i int) {
		conn, reply, err := d.pod(node, runs[i]).serve(ctx, protocol.Request{Probe: &protocol.Probe{Runs: runs[i : i+1]}})
		if err == nil {
			conn.Close()
		}
		if ended[i] = isGone(err) || reply.Status != nil && len(reply.Status.Ended) > 0; !ended[i] {
			errs[i] = err
		}
	})
	status := new(protocol.Status)
	for i, run := range runs {
		if ended[i] {
			status.Ended = append(status.Ended, run)
		}
	}
	if len(status.Ended) > 0 {
		return protocol.Reply{Status: status}, nil
	}
	return protocol.Reply{Status: status}, cmp.Or(errs...)
}

// inTurns calls work for 0 to count-1, a few at a time, since each starts kubectl.
func inTurns(count int, work func(i int)) {
	var working sync.WaitGroup
	places := make(chan struct{}, 8)
	for i := range count {
		places <- struct{}{}
		working.Go(func() {
			work(i)
			<-places
		})
	}
	working.Wait()
}

// KilledForMemory reports whether a run that was cut off lost its whole
// container to its memory limit, which only its pod's status tells.
func (d *Dialer) KilledForMemory(ctx context.Context, node config.Node, run string) bool {
	// The status follows the facts by a second or two.
	const tries = 10
	for try := 0; node.Kubernetes != nil && try < tries; try++ {
		found, _ := d.pod(node, run).cluster.Pod(ctx, run)
		if found == nil || !found.CommandRuns() {
			return found != nil && found.KilledForMemory()
		}
		time.Sleep(500 * time.Millisecond)
	}
	return false
}

// CheckCluster says what would keep a pod from being made at node. It makes none.
func (d *Dialer) CheckCluster(ctx context.Context, node config.Node) (config.Node, error) {
	node, err := d.Locate(ctx, node)
	if err != nil {
		return node, err
	}
	// The limits are there for a quota that wants some.
	trial := &protocol.Start{Run: newPodID(), Sandbox: protocol.Sandbox{Image: "image", CPUs: 0.1, Memory: 128 << 20}}
	return node, d.pod(node, trial.Run).cluster.Check(ctx, trial)
}
