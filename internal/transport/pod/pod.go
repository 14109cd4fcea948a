package pod

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// A pod is the node of one run.
type pod struct {
	home
	node    config.Node
	cluster kube.Client
	run     string
}

func (h home) pod(node config.Node, run string) *pod {
	node.Path = "/" // anything, so that the node does not ask the image's shell for one
	return &pod{h, node, kube.Client{Kubernetes: node.Kubernetes}, run}
}

// exec runs a program in one of the pod's containers, and returns what follows
// its marker. Nothing but ferry's own words go in args, since clusters log them.
func (p *pod) exec(ctx context.Context, container, input string, args ...string) (*transport.Conn, string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, kube.AnswerDeadline, fmt.Errorf("%w: no answer in %v", wire.ErrLost, kube.AnswerDeadline))
	defer cancel()
	args = append([]string{"exec", "--stdin", "--container=" + container, kube.Name(p.run), "--"}, args...)
	conn, err := transport.Peer{Node: p.node}.Start(p.cluster.Command(context.Background(), args...))
	if errors.Is(err, exec.ErrNotFound) {
		return nil, "", kube.NoKubectl()
	} else if err != nil {
		return nil, "", err
	}
	word, err := conn.Greet(ctx, input)
	if unreachable, ok := errors.AsType[*transport.Unreachable](err); ok {
		err = kube.Explain(unreachable.All)
	}
	return conn, word, err
}

// execNode starts the node program with verb. If the pod has ended for good, the error is a *transport.Gone.
func (p *pod) execNode(ctx context.Context, verb, input string) (*transport.Conn, error) {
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
	if gone := p.gone(found); gone != nil {
		return nil, gone
	}
	return nil, err
}

// gone returns a *transport.Gone if found, the cluster's view of the pod, shows that it has ended for good.
func (p *pod) gone(found *kube.Pod) error {
	const sooner = "fetch results sooner, or set a longer `deadline` under [kubernetes] in the config"
	fate := found.Fate()
	hint := "run it again"
	switch ends := p.cluster.Ends; {
	case fate == "":
		return nil
	case found != nil && found.Expired():
		hint = sooner
	case found == nil && !ends.IsZero() && time.Now().After(ends):
		// Anyone's clean-up removes a pod that has expired, and its status with it.
		fate = "is gone, and its deadline has passed"
		hint = sooner
	}
	const text = "the pod of run %s %s; the edits and output that had not come home are lost, and nothing here was changed"
	return &transport.Gone{Cause: fault.New(fault.Transfer, text, p.run, fate).WithHint("%s", hint)}
}

func isGone(err error) bool {
	_, gone := errors.AsType[*transport.Gone](err)
	return gone
}

// serve sends request to the node program of a pod that is running.
func (p *pod) serve(ctx context.Context, request protocol.Request) (*transport.Conn, protocol.Reply, error) {
	conn, reply, err := p.Share(p.node.Identify()+p.run, p.serveAlone)(ctx, request, nil)
	readsOutput := request.Start != nil && request.Start.View.Output || request.Attach != nil && request.Attach.Output
	if err == nil && readsOutput {
		conn.AtClose(p.note(p.run).beginReading())
	}
	return conn, reply, err
}

func (p *pod) serveAlone(ctx context.Context, request protocol.Request, _ func()) (*transport.Conn, protocol.Reply, error) {
	first, err := transport.Peer{Node: p.node}.Encode(request)
	if err != nil {
		return nil, protocol.Reply{}, err
	}
	return transport.AwaitReply(ctx, func() (*transport.Conn, error) { return p.execNode(ctx, protocol.ServeVerb, first) })
}

// hasEnded reports whether the pod's run has ended, or the pod is gone.
func (p *pod) hasEnded(ctx context.Context) (bool, error) {
	conn, reply, err := p.serve(ctx, protocol.Request{Probe: &protocol.Probe{Runs: []string{p.run}}})
	if isGone(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	conn.Close()
	return reply.Status != nil && len(reply.Status.Ended) > 0, nil
}
