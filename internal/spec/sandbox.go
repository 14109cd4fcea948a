package spec

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fleet"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/backend"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/transport/kinds"
)

func (in inputs) sandbox(network Network, layout Layout, tools Tools, agent Agent) (protocol.Sandbox, error) {
	options := in.sandboxOptions()
	// Each option goes to the field of the same name, so a new one needs no line here.
	sandbox := settings.Copy[protocol.Sandbox](options)
	sandbox.Direct = network.Direct
	gpus, err := settings.ParseGPUs(options.GPU)
	if err != nil {
		return sandbox, err
	}
	sandbox.GPUs = gpus
	sandbox.CapAdd = nil
	for _, text := range options.CapAdd {
		name, err := settings.ParseCapability(text)
		if err != nil {
			return sandbox, err
		}
		sandbox.CapAdd = append(sandbox.CapAdd, name)
	}
	sandbox.CapAdd = slices.Compact(slices.Sorted(slices.Values(sandbox.CapAdd)))
	if sandbox.Docker && sandbox.Kind == protocol.NoSandbox {
		return sandbox, protocol.NoDockerIn("with --sandbox none")
	} else if sandbox.Docker && !isBuiltIn(sandbox) {
		return sandbox, protocol.NoDockerIn("in a container")
	}
	if sandbox.Image == "" {
		return sandbox, nil
	}
	if backend.RulesOutImage(sandbox.Kind) {
		return sandbox, errClash("--sandbox "+sandbox.Kind, "--image")
	}
	sandbox.Mounts = layout.Mounts
	// The image is searched for the agent's program, unless something else may supply it.
	if agent.NeedsProgram && !sandbox.Entrypoint && len(layout.Mounts)+len(tools.Folders) == 0 {
		sandbox.Program = agent.Program
	}
	return sandbox, nil
}

// sandboxOptions sets aside the defaults that a kind in the caller's own options rules out.
func (in inputs) sandboxOptions() settings.Sandbox {
	given, options := in.given.Sandbox, in.options.Sandbox
	if backend.RulesOutImage(given.Kind) {
		options.Entrypoint = given.Entrypoint
		options.AllowSudo = given.AllowSudo
		options.CapAdd = given.CapAdd
		options.User = given.User
		options.Runtime = given.Runtime
	}
	return options
}

// Nodes says where the run may go.
type Nodes struct {
	fleet.Selection
	// NoEngine says why this machine cannot run the sandbox's image, if that is known.
	NoEngine error
}

// nodes puts a node in a container in the place of the local one, if the engine cannot see this machine's folders.
func (in inputs) nodes(ctx context.Context, sandbox protocol.Sandbox) (nodes Nodes, err error) {
	if nodes.Selection, err = fleet.Select(in.options.On, in.config); err != nil || sandbox.Image == "" {
		return nodes, err
	}
	for _, group := range nodes.Groups {
		i := slices.IndexFunc(group, kinds.IsHome)
		if i < 0 {
			continue
		}
		group[i], nodes.NoEngine = in.call.Dialer.LocalFor(ctx, sandbox)
		if nodes.NoEngine != nil && runtime.GOOS != "linux" && nodes.Named {
			return nodes, nodes.NoEngine
		}
	}
	return nodes, nil
}

// AreAllLocal reports whether the run can only be on this machine.
func (n Nodes) AreAllLocal() bool {
	return !slices.ContainsFunc(n.Nodes(), func(node config.Node) bool { return !kinds.IsHome(node) })
}

// SandboxOn names the kind of sandbox and the image that the run would have on nodes, as far as that is known here.
func (s *Spec) SandboxOn(nodes []config.Node) (kind, image string) {
	kind = s.Sandbox.Kind
	image = s.Sandbox.Image
	takesAnySandbox := func(node config.Node) bool { return kinds.Traits(node).Sandbox == "" }
	switch {
	case len(nodes) > 0 && !slices.ContainsFunc(nodes, takesAnySandbox):
		traits := kinds.Traits(nodes[0])
		return traits.Sandbox, cmp.Or(image, traits.Image)
	case kind != "" && kind != protocol.Auto:
		return kind, image
	case image != "":
		return protocol.Auto, image // only the node knows which engine has the image
	}
	return protocol.Namespaces, ""
}
