package ferry

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
)

// List returns every run, newest first.
func (c *Client) List(ctx context.Context) ([]*Result, error) {
	return do(ctx, c, func(k *call) ([]*Result, error) { return k.describeAll(ctx, k.home.List()), nil })
}

// Show returns one run.
func (c *Client) Show(ctx context.Context, run string) (*Result, error) {
	return do(ctx, c, func(k *call) (*Result, error) {
		found, err := k.find(ctx, run)
		if err != nil {
			return nil, err
		}
		return k.describeAll(ctx, []*runs.Run{found})[0], nil
	})
}

// describeAll asks the nodes of runs that are out whether they have ended.
func (k *call) describeAll(ctx context.Context, list []*runs.Run) []*Result {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	described, out := make([]*Result, len(list)), map[string][]int{}
	for i, run := range list {
		if described[i] = describe(run); run.State == runs.Running {
			node := run.Node.Identify()
			out[node] = append(out[node], i)
		}
	}
	var asking sync.WaitGroup
	for _, indexes := range out {
		asking.Go(func() {
			var ids []string
			for _, i := range indexes {
				ids = append(ids, list[i].ID)
			}
			ended, _ := k.ended(ctx, k.locate(ctx, list[indexes[0]]), ids...)
			for _, i := range indexes {
				described[i].Finished = slices.Contains(ended, list[i].ID)
			}
		})
	}
	asking.Wait()
	return described
}

func (k *call) ended(ctx context.Context, node config.Node, ids ...string) ([]string, error) {
	if err := k.mayContact(node); err != nil {
		return nil, err
	}
	reply, err := k.dialer.Ask(ctx, node, protocol.Request{Probe: &protocol.Probe{Runs: ids}})
	if err != nil || reply.Status == nil {
		return nil, err
	}
	return reply.Status.Ended, nil
}

// locate returns a run's node as the config has it now, in case its address has
// changed, unless its name has gone to a machine that does not know the run.
func (k *call) locate(ctx context.Context, run *runs.Run) config.Node {
	node := k.configured(run)
	if node.SSH != run.Node.SSH && link.Unknown(ctx, k.dialer, node, run.ID) {
		return run.Node
	}
	return node
}

// configured returns the node that now has the name of a run's.
func (k *call) configured(run *runs.Run) config.Node {
	if run.Node.SSH == "" {
		return run.Node
	}
	if cfg, err := config.Load("", k.home.Dir); err == nil {
		nodes, _ := cfg.Nodes()
		if i := slices.IndexFunc(nodes, func(n config.Node) bool { return n.Name == run.Node.Name && n.Dir == run.Node.Dir }); i >= 0 {
			return nodes[i]
		}
	}
	return run.Node
}

// mayContact refuses a host that its registry no longer calls reachable.
func (k *call) mayContact(node config.Node) error {
	if !node.Registry {
		return nil
	}
	nodes, err := k.nodes()
	if err == nil && !slices.ContainsFunc(nodes, func(n config.Node) bool { return n.SSH == node.SSH }) {
		err = fault.New(fault.NoNode, "the registry does not list %s (%s) as reachable, so it was not contacted; its runs' results wait there", node.Name, node.SSH).
			WithHint("try again when it does, or add the machine with `ferry nodes add`")
	}
	return err
}

// reachable returns a run's node, if it may be contacted.
func (k *call) reachable(ctx context.Context, run *runs.Run) (config.Node, error) {
	node := k.locate(ctx, run)
	return node, k.mayContact(node)
}

// attach follows a run on its node. If the node's name has gone to a machine
// that does not know the run, the one that it was sent to has the last word.
func (f *follower) attach(ctx context.Context) (err error) {
	sentTo := f.run.Node
	f.logins = f.run.Agent.Logins
	for _, node := range []config.Node{f.locate(ctx, f.run), sentTo} {
		if err = f.mayContact(node); err != nil {
			return err
		}
		err = f.link.Attach(ctx, node)
		if _, unknown := errors.AsType[*link.NotStarted](err); !unknown || node.SSH == sentTo.SSH {
			break
		}
	}
	return f.partWithNode(ctx, err)
}

// find also recovers an interrupted landing in the run's checkout.
func (k *call) find(ctx context.Context, ref string) (*runs.Run, error) {
	if k.notFound != nil && (ref == "" || ref == "last") {
		return nil, k.notFound
	}
	run, err := k.home.Find(ref, k.root())
	if err != nil || run.Dir == k.root() {
		return run, err
	}
	return run, result.Recover(ctx, k.home, run.Dir, k.notice)
}

// findCollected returns a run whose result is home, and fetches one that waits on its node.
func (k *call) findCollected(ctx context.Context, ref string) (*runs.Run, error) {
	run, err := k.find(ctx, ref)
	if err != nil || run.Collected {
		return run, err
	}
	if run.State == runs.Failed && !run.IsOut() {
		why := "it failed"
		if run.Error != nil {
			why = run.Error.Message
		}
		return nil, fault.New(fault.Usage, "run %s has no result: %s", run.ID, why).WithHint("see its record with: ferry show %s", run.ID)
	}
	if ended, err := k.ended(ctx, k.locate(ctx, run), run.ID); err != nil {
		return nil, err
	} else if len(ended) == 0 {
		if run.IsSession() {
			return nil, fault.New(fault.Usage, "run %s is a session that is still up", run.ID).WithHint("fetch its edits so far with: ferry session pull --hold %s", run.Session.Name)
		}
		return nil, fault.New(fault.Usage, "run %s is still running", run.ID).WithHint("wait for it with `ferry wait %[1]s`, or end it with `ferry stop %[1]s`", run.ID)
	}
	return run, k.fetch(ctx, run, nil)
}

// fetch brings a run's result home, once it has one, and does not land it.
func (k *call) fetch(ctx context.Context, run *runs.Run, first *protocol.Control) error {
	f := &follower{call: k, run: run}
	f.connect(Streams{}, link.NewView(false, true))
	f.link.First = first
	err := f.attach(ctx)
	if isFinal(err) {
		return f.finish(ctx, err)
	}
	return err
}

// onRun is do for a method that acts on one run and returns it as it then stands.
func onRun(ctx context.Context, c *Client, find func(*call) (*runs.Run, error), work func(*call, *runs.Run) error) (*Result, error) {
	var run *runs.Run
	_, err := do(ctx, c, func(k *call) (_ struct{}, err error) {
		if run, err = find(k); err == nil {
			err = work(k, run)
		}
		return struct{}{}, err
	})
	if run == nil {
		return nil, err
	}
	return conclude(run, err)
}

// Wait waits for a run and ends as [Client.Run] would have, landing included.
// The end of ctx leaves the run as it is.
func (c *Client) Wait(ctx context.Context, run string) (*Result, error) {
	return c.follow(ctx, run, Streams{}, false)
}

// Attach is Wait with streams. Output goes on from where the user last saw it.
func (c *Client) Attach(ctx context.Context, run string, streams Streams) (*Result, error) {
	return c.follow(ctx, run, streams, true)
}

func (c *Client) follow(ctx context.Context, ref string, streams Streams, output bool) (*Result, error) {
	return onRun(ctx, c, func(k *call) (*runs.Run, error) { return k.findToFollow(ctx, ref) }, func(k *call, run *runs.Run) error {
		f := &follower{call: k, run: run}
		view := link.NewView(output, true)
		view.Offsets = run.Offsets
		if f.connect(streams, view); streams.Terminal != nil && run.Terminal {
			f.link.First = &protocol.Control{Resize: &streams.Terminal.Size, Redraw: true}
		}
		if !run.IsOut() {
			return f.finish(ctx, nil)
		}
		closeTunnels, err := f.openTunnels(ctx)
		if err != nil {
			return err
		}
		err = f.attach(ctx)
		closeTunnels()
		return f.finish(ctx, err)
	})
}

// Stop asks a run's command to end, kills it if it has not within five seconds,
// and brings its edits so far home. They land with the Run or Wait that is
// following the run, or the next.
func (c *Client) Stop(ctx context.Context, run string) (*Result, error) {
	return onRun(ctx, c, func(k *call) (*runs.Run, error) { return k.findToFollow(ctx, run) }, func(k *call, run *runs.Run) error {
		if !run.IsOut() {
			return nil
		}
		return k.fetch(ctx, run, &protocol.Control{Stop: true})
	})
}

// Logs writes a run's output so far, or with follow, until it ends. Its node
// keeps the last 16 MiB of each stream.
func (c *Client) Logs(ctx context.Context, run string, stdout, stderr io.Writer, follow bool) error {
	_, err := onRun(ctx, c, func(k *call) (*runs.Run, error) { return k.find(ctx, run) }, func(k *call, run *runs.Run) error {
		if run.Session.Pull {
			return fault.New(fault.Usage, "run %s is a pull from a session, and has no output", run.ID).
				WithHint("for that of a detached command: ferry session logs %s ID", run.Session.Name)
		}
		if kept, err := k.dialer.KeptOutput(run.ID, stdout, stderr); kept {
			return err
		}
		f := &follower{call: k, run: run}
		view := link.NewView(true, false)
		view.Snapshot = !follow
		f.connect(Streams{Stdout: stdout, Stderr: stderr}, view)
		err := f.attach(ctx)
		if isFinal(err) && run.Collected {
			return fault.New(fault.Usage, "the output of run %s is no longer kept; its result came home", run.ID).WithHint("ferry show %s", run.ID)
		} else if _, notStarted := errors.AsType[*link.NotStarted](err); notStarted {
			return fault.New(fault.Usage, "%s has no output of run %s: it never started, or was cleaned up", run.Node.Name, run.ID).WithHint("ferry show %s", run.ID)
		} else if errors.Is(err, link.ErrDetached) {
			return f.link.OutputError()
		}
		return err
	})
	return err
}
