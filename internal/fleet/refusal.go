package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// A large fleet's failures are told up to these counts.
const mostReasons, mostNames = 4, 4

// A failure is one reason, and the nodes that were passed over for it.
type failure struct {
	names []string
	*fault.Error
}

func (p *Placer) failures(nodes []config.Node) (all []failure) {
	for _, node := range nodes {
		reason := fault.From(p.failed[node.Name], fault.NoNode)
		if reason == nil {
			continue
		}
		if i := slices.IndexFunc(all, func(f failure) bool { return f.Message == reason.Message }); i < 0 {
			all = append(all, failure{[]string{node.Name}, reason})
		} else if !slices.Contains(all[i].names, node.Name) {
			all[i].names = append(all[i].names, node.Name)
		}
	}
	return all
}

func (f failure) String() string {
	names := strings.Join(f.names[:min(len(f.names), mostNames)], ", ")
	if more := len(f.names) - mostNames; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return names + ": " + f.Message
}

// tellPassedOver says why the run is not on the choices that came before the node taken.
func (p *Placer) tellPassedOver(choices [][]config.Node, taken config.Node) {
	untold := slices.DeleteFunc(slices.Concat(choices...), func(n config.Node) bool { return p.told[n.Name] })
	failures := p.failures(untold)
	for i, f := range failures {
		for _, name := range f.names {
			p.told[name] = true
		}
		if i < mostReasons {
			p.Dialer.Tell("passed over %s", f.String())
		}
	}
	if len(failures) > 0 {
		p.Dialer.Tell("running on %s instead", taken.Name)
	}
}

// refusal is the error when every node has been passed over.
func (p *Placer) refusal() error {
	nodes := p.Nodes()
	failures := p.failures(nodes)
	first := failures[0]
	if p.Named && kinds.Traits(nodes[0]).OnThisMachine {
		return first.Error
	}
	if p.Named {
		return fault.New(first.Code, "%s: %w", nodes[0].Name, first.Error).
			WithHint("%s", cmp.Or(first.Hint, "`ferry doctor` checks the node and says how to mend it"))
	}
	hint := first.Hint
	var reasons []string
	for i, f := range failures {
		if f.Hint != hint {
			hint = ""
		}
		if i < mostReasons {
			reasons = append(reasons, "["+f.String()+"]")
		} else if i == mostReasons {
			reasons = append(reasons, fmt.Sprintf("and %d more reasons", len(failures)-i))
		}
	}
	return fault.New(fault.NoNode, "no node can take the run, and nothing was started: %s", strings.Join(reasons, " ")).
		WithHint("%s", cmp.Or(hint, "`ferry doctor` checks each node and says how to mend it; --on local runs here"))
}
