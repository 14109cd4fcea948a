// Package fleet decides which node takes a run.
package fleet

import (
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// A Selection is where a run may go.
type Selection struct {
	// Groups are tried in order, and within one the best node is taken.
	Groups [][]config.Node
	// Named says that the user chose one node, whose failures are then the run's own.
	Named bool
}

// Select resolves the value of --on.
func Select(on string, cfg *config.Config) (Selection, error) {
	if on == "" {
		on = "local"
		if cfg.HasNodes() {
			on = "any"
		}
	}
	places := strings.Split(on, ",")
	selection := Selection{Named: len(places) == 1}
	for _, place := range places {
		place = strings.TrimSpace(place)
		group, err := resolve(place, cfg)
		if err != nil {
			return selection, err
		}
		selection.Groups = append(selection.Groups, group)
		selection.Named = selection.Named && place != "any" && !strings.HasPrefix(place, "role:")
	}
	if len(selection.Nodes()) == 0 {
		return selection, fault.New(fault.NoNode, "no node matches %q", on).
			WithHint("`ferry nodes` lists the nodes and their roles; --on local runs here")
	}
	return selection, nil
}

// Clone returns a selection for another Placer, since each pins the clusters of its own.
func (s Selection) Clone() Selection {
	s.Groups = slices.Clone(s.Groups)
	for i, group := range s.Groups {
		s.Groups[i] = slices.Clone(group)
	}
	return s
}

// Nodes lists every node of the selection.
func (s Selection) Nodes() []config.Node { return slices.Concat(s.Groups...) }

func resolve(place string, cfg *config.Config) ([]config.Node, error) {
	if node, ok, err := kinds.Parse(place, cfg); ok {
		return []config.Node{node}, err
	}
	nodes, err := cfg.Nodes()
	if err != nil || place == "any" {
		return nodes, err
	}
	if role, ok := strings.CutPrefix(place, "role:"); ok {
		return slices.DeleteFunc(nodes, func(n config.Node) bool { return !slices.Contains(n.Roles, role) }), nil
	}
	if i := slices.IndexFunc(nodes, func(n config.Node) bool { return n.Name == place }); i >= 0 {
		return nodes[i : i+1], nil
	}
	return nil, fault.New(fault.Usage, "there is no node %q", place).WithKind(fault.NotFound).
		WithHint("--on takes local, any, role:NAME, %s or a name from `ferry nodes`", strings.Join(kinds.Forms(), ", "))
}
