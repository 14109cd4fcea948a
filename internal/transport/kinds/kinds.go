// Package kinds has the table of the kinds of node, and picks a node's transport
// from it. A new kind is a package beside this one, and a row in the table.
package kinds

import (
	"context"
	"errors"
	"slices"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/transport/local"
	"github.com/ferry/ferry/internal/transport/pod"
	"github.com/ferry/ferry/internal/transport/ssh"
	"github.com/ferry/ferry/internal/transport/volume"
)

// table has a row for each kind of node. No two kinds own the same node.
var table = []transport.Kind{
	local.Kind,
	ssh.Kind,
	pod.Kind,
	volume.Kind,
}

// rowOf returns the index in table of a node's kind, or -1.
func rowOf(node config.Node) int {
	return slices.IndexFunc(table, func(kind transport.Kind) bool { return kind.Owns(node) })
}

// A Dialer hands out transports. It is safe for concurrent use.
type Dialer struct{ transport.Env }

// For returns the transport to node. For a node of no known kind, that is one which reaches nothing.
func (d *Dialer) For(node config.Node) transport.Transport {
	if row := rowOf(node); row >= 0 {
		return table[row].New(&d.Env, node)
	}
	u := &unknown{node: node}
	u.Base = transport.NewBase(node, u.Dial)
	return u
}

// Traits describes a node, for callers that have no Dialer.
func Traits(node config.Node) transport.Traits { return new(Dialer).For(node).Traits() }

// IsHome reports whether node is this machine itself.
func IsHome(node config.Node) bool { return Traits(node).IsHome }

// Parse returns the node for a place in --on. ok is false if no kind knows the
// place, which may then be the name of a node in the config.
func Parse(place string, cfg *config.Config) (node config.Node, ok bool, err error) {
	for _, kind := range table {
		if kind.Parse == nil {
			continue
		}
		if node, ok, err := kind.Parse(place, cfg); ok {
			return node, true, err
		}
	}
	return config.Node{}, false, nil
}

// Forms lists how users write the address of each kind that has one.
func Forms() (forms []string) {
	for _, kind := range table {
		if kind.Form != "" {
			forms = append(forms, kind.Form)
		}
	}
	return forms
}

// LocalFor returns the node that runs spec's image here. That is this machine, unless
// its engine cannot see this machine's folders. With an error it is this machine too.
func (d *Dialer) LocalFor(ctx context.Context, spec protocol.Sandbox) (config.Node, error) {
	node, needed, err := volume.NodeFor(ctx, &d.Env, spec)
	if !needed {
		return local.Node, err
	}
	return node, nil
}

// ToCollect lists the nodes that clean-up visits: those that are configured, those
// of recorded that need no config, and those that a kind remembers by itself. A node
// that was taken out of the config or the registry is no longer the user's to contact.
func (d *Dialer) ToCollect(ctx context.Context, configured, recorded []config.Node) []config.Node {
	nodes := slices.Clone(configured)
	// A name may have stood for nodes of several kinds in turn, and each needs its visit.
	isListed := func(node config.Node) bool {
		return slices.ContainsFunc(nodes, func(n config.Node) bool { return n.Name == node.Name && rowOf(n) == rowOf(node) })
	}
	for _, node := range recorded {
		if Traits(node).AdHoc && !isListed(node) {
			nodes = append(nodes, node)
		}
	}
	for _, kind := range table {
		if kind.Used != nil {
			nodes = append(nodes, slices.DeleteFunc(kind.Used(ctx, &d.Env), isListed)...)
		}
	}
	return nodes
}

// Drop removes whatever any kind has made for one run alone, even with work that
// is nowhere else. If that fails, clean-up tries again.
func (d *Dialer) Drop(ctx context.Context, run string) error {
	var errs []error
	for _, kind := range table {
		if kind.Drop != nil {
			errs = append(errs, kind.Drop(ctx, &d.Env, run))
		}
	}
	return errors.Join(errs...)
}

// unknown is the transport to a node that no kind owns.
type unknown struct {
	transport.Base
	node config.Node
}

func (*unknown) Traits() transport.Traits { return transport.Traits{} }

func (u *unknown) Accepts(*protocol.Start) error {
	return fault.New(fault.NoNode, "this ferry knows no kind of node with the address %q", u.node.Address).
		WithHint("mend `address` for the node in the config, or upgrade ferry")
}

func (u *unknown) Dial(_ context.Context, request protocol.Request, _ func()) (*transport.Conn, protocol.Reply, error) {
	return nil, protocol.Reply{}, u.Accepts(request.Start)
}
