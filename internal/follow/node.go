package follow

import (
	"context"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/link"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// locate returns a run's node as the config has it now, in case its address has
// changed, unless its name has gone to a machine that does not know the run.
func locate(ctx context.Context, c *call.Call, run *runs.Run) config.Node {
	if run.Node.Destination() == "" {
		return run.Node
	}
	nodes, _ := c.Nodes() // without them, the address on record stands
	i := slices.IndexFunc(nodes, func(n config.Node) bool { return n.Name == run.Node.Name && n.Dir == run.Node.Dir })
	if i < 0 || nodes[i].Destination() != run.Node.Destination() && link.Unknown(ctx, c.Dialer, nodes[i], run.ID) {
		return run.Node
	}
	return nodes[i]
}

// mayContact refuses a host that its registry no longer calls reachable.
func mayContact(c *call.Call, node config.Node) error {
	if !node.Registry {
		return nil
	}
	nodes, err := c.Nodes()
	if err != nil || slices.ContainsFunc(nodes, func(n config.Node) bool { return n.Destination() == node.Destination() }) {
		return err
	}
	const text = "the registry does not list %s (%s) as reachable, so it was not contacted; its runs' results wait there"
	return fault.New(fault.NoNode, text, node.Name, node.Destination()).
		WithHint("try again when it does, or add the machine with `ferry nodes add`")
}

// nodeOf returns a run's node, if it may be contacted.
func nodeOf(ctx context.Context, c *call.Call, run *runs.Run) (config.Node, error) {
	node := locate(ctx, c, run)
	return node, mayContact(c, node)
}

// Release removes what a node has made for one run alone, such as its pod.
func Release(ctx context.Context, c *call.Call, node config.Node, run string) {
	if err := c.Dialer.For(node).Release(context.WithoutCancel(ctx), run); err != nil {
		c.Notice("%v; `ferry gc` tries again", err)
	}
}

// HasEnded asks a run's node whether its command has ended.
func HasEnded(ctx context.Context, c *call.Call, run *runs.Run) (bool, error) {
	ended, err := askEnded(ctx, c, []*runs.Run{run})
	return len(ended) > 0, err
}

// askEnded returns the ids of those of list, which are all on one node, whose commands have ended.
func askEnded(ctx context.Context, c *call.Call, list []*runs.Run) ([]string, error) {
	node, err := nodeOf(ctx, c, list[0])
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, run := range list {
		ids = append(ids, run.ID)
	}
	return c.Dialer.For(node).Ended(ctx, ids)
}

// Finished has true, by id, for each run of list whose command has ended. It asks the nodes
// of those that are out, all at once. A run whose node is slow to answer counts as going on.
func Finished(ctx context.Context, c *call.Call, list []*runs.Run) map[string]bool {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	finished := map[string]bool{}
	byNode := map[string][]*runs.Run{}
	for _, run := range list {
		finished[run.ID] = run.State != runs.Running
		if run.State == runs.Running {
			byNode[run.Node.Identify()] = append(byNode[run.Node.Identify()], run)
		}
	}
	var asking sync.WaitGroup
	var mu sync.Mutex
	for _, onNode := range byNode {
		asking.Go(func() {
			ended, _ := askEnded(ctx, c, onNode)
			mu.Lock()
			defer mu.Unlock()
			for _, run := range onNode {
				finished[run.ID] = slices.Contains(ended, run.ID)
			}
		})
	}
	asking.Wait()
	return finished
}

// attachment opens a file that comes home beside a run's trees. While the run is out, the file
// is read from its node as it stands. The error for one that the run does not have is fs.ErrNotExist.
func attachment(ctx context.Context, c *call.Call, run *runs.Run, name string) (io.ReadCloser, error) {
	if run.State != runs.Running {
		return os.Open(run.AttachmentPath(name))
	}
	node, err := nodeOf(ctx, c, run)
	if err != nil {
		return nil, err
	}
	fetch := &protocol.Fetch{Run: run.ID, Name: name}
	conn, reply, err := c.Dialer.For(node).Dial(ctx, protocol.Request{Fetch: fetch}, nil)
	if err != nil {
		return nil, err
	}
	if !reply.Found {
		conn.Close()
		return nil, fs.ErrNotExist
	}
	reader, writer := io.Pipe()
	go func() {
		defer conn.Close()
		for err == nil && len(reply.Chunk) > 0 && fetch.Offset < protocol.MaxAttachmentSize {
			if _, err = writer.Write(reply.Chunk); err == nil {
				fetch.Offset += int64(len(reply.Chunk))
				reply, err = conn.Ask(ctx, protocol.Request{Fetch: fetch})
			}
		}
		writer.CloseWithError(err)
	}()
	return reader, nil
}
