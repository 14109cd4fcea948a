package ferry

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
)

// Sandbox says what contains the command. What is zero is left to the config.
type Sandbox struct {
	// Kind is auto, ns, docker, podman or none. auto is an engine if there is an
	// Image, and else ns, the built-in sandbox.
	Kind string
	// Image must be on the engine already.
	Image string
	// Entrypoint starts the image's entrypoint as a service beside the command.
	Entrypoint *bool
	// AllowSudo and CapAdd loosen a container: the command may become root in
	// it, or has those capabilities.
	AllowSudo *bool
	CapAdd    []string
	// Memory, in bytes, CPUs and Pids are limits. One that cannot be enforced is an error.
	Memory int64
	CPUs   float64
	Pids   int
}

// settleSandbox sets s.sandbox. The network is settled by then.
func (s *settings) settleSandbox(context.Context, *call) error {
	asked, defaults := s.Sandbox, s.config.Run.Sandbox
	// A kind or an image that is asked for sets aside the defaults that it rules out.
	if isImageless(asked.Kind) {
		defaults = config.Sandbox{Memory: defaults.Memory, CPUs: defaults.CPUs, Pids: defaults.Pids}
	} else if asked.Image != "" && isImageless(defaults.Kind) {
		defaults.Kind = ""
	}
	spec := protocol.Sandbox{
		Kind: cmp.Or(asked.Kind, defaults.Kind), Image: cmp.Or(asked.Image, defaults.Image), Direct: s.sandbox.Direct,
		Entrypoint: *cmp.Or(asked.Entrypoint, defaults.Entrypoint, new(false)), AllowSudo: *cmp.Or(asked.AllowSudo, defaults.AllowSudo, new(false)),
		Memory: cmp.Or(asked.Memory, defaults.Memory), CPUs: cmp.Or(asked.CPUs, defaults.CPUs), Pids: cmp.Or(asked.Pids, defaults.Pids),
	}
	for _, text := range slices.Concat(defaults.CapAdd, asked.CapAdd) {
		name, err := config.ParseCapability(text)
		if err != nil {
			return err
		}
		spec.CapAdd = append(spec.CapAdd, name)
	}
	spec.CapAdd = slices.Compact(slices.Sorted(slices.Values(spec.CapAdd)))
	if spec.Image != "" {
		spec.Mounts = s.layout.Mounts
	}
	for _, flag := range spec.Loosened() {
		s.grant(flag)
	}
	s.sandbox = spec
	return checkSandbox(spec)
}

func isImageless(kind string) bool { return kind == protocol.Namespaces || kind == protocol.NoSandbox }

func checkSandbox(spec protocol.Sandbox) error {
	switch {
	case isImageless(spec.Kind) && spec.Image != "":
		return fault.New(fault.Usage, "--sandbox %s and --image do not go together", spec.Kind).WithHint("leave out one of them")
	case (spec.Kind == protocol.Docker || spec.Kind == protocol.Podman) && spec.Image == "":
		return fault.New(fault.Usage, "--sandbox %s needs an image", spec.Kind).WithHint("name one with --image")
	}
	return cmp.Or(config.CheckSandboxKind(spec.Kind), config.CheckImage(spec.Image),
		checkLimit(spec.Memory, config.ParseMemory), checkLimit(spec.CPUs, config.ParseCPUs), checkLimit(spec.Pids, config.ParsePids))
}

// checkLimit holds a library's caller to the range of the flag.
func checkLimit[T int | int64 | float64](limit T, parse func(string) (T, error)) (err error) {
	if limit != 0 {
		_, err = parse(fmt.Sprint(limit))
	}
	return err
}

// reachSandbox puts a node in a container in the place of the local one, if the
// engine cannot see this machine's folders.
func (t *trip) reachSandbox(ctx context.Context) error {
	if t.sandbox.Image == "" {
		return nil
	}
	for _, group := range t.placer.Groups {
		if i := slices.IndexFunc(group, reach.IsLocal); i >= 0 {
			node, err := t.dialer.LocalFor(ctx, t.sandbox)
			if err != nil && runtime.GOOS != "linux" && t.placer.Named {
				return err
			}
			group[i], t.noEngine = node, err
		}
	}
	return nil
}

// needAgentInImage has the image searched for the agent's program, unless
// something else may supply it.
func (t *trip) needAgentInImage() {
	if spec := &t.sandbox; spec.Image != "" && t.placer.NeedsProgram && !spec.Entrypoint && len(spec.Mounts)+len(t.tools.folders) == 0 {
		if spec.Program = t.agentProgram(); len(t.Command) > 0 {
			spec.Program = t.Command[0]
		}
	}
}

func (t *trip) planSandbox(plan *Plan) {
	plan.Sandbox, plan.Image = t.sandbox.Kind, t.sandbox.Image
	nodes := t.placer.Nodes()
	switch {
	case len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n config.Node) bool { return n.Kubernetes == nil }):
		plan.Sandbox, plan.Image = "pod", cmp.Or(plan.Image, nodes[0].Kubernetes.Image)
	case plan.Sandbox != "" && plan.Sandbox != protocol.Auto:
	case plan.Image != "":
		plan.Sandbox = protocol.Auto // only the node knows which engine has the image
	default:
		plan.Sandbox = protocol.Namespaces
	}
}

// flagsGiven names the flags that a run in place cannot honour.
func (s Sandbox) flagsGiven() (flags []string) {
	for _, flag := range []struct {
		name  string
		given bool
	}{
		{"--image", s.Image != ""}, {"--sandbox", s.Kind != "" && s.Kind != protocol.Auto && s.Kind != protocol.NoSandbox},
		{"--entrypoint", s.Entrypoint != nil && *s.Entrypoint}, {"--allow-sudo", s.AllowSudo != nil && *s.AllowSudo}, {"--cap-add", len(s.CapAdd) > 0},
		{"--memory", s.Memory != 0}, {"--cpus", s.CPUs != 0}, {"--pids", s.Pids != 0},
	} {
		if flag.given {
			flags = append(flags, flag.name)
		}
	}
	return flags
}

// checkEngine is Doctor's check of the engine here, for a config that names an image.
func (k *call) checkEngine(ctx context.Context, defaults config.Sandbox) (_ Check, relevant bool) {
	if defaults.Image == "" || isImageless(defaults.Kind) {
		return Check{}, false
	}
	e, _, err := engine.Find(ctx, protocol.Sandbox{
		Kind: defaults.Kind, Image: defaults.Image, Memory: defaults.Memory, CPUs: defaults.CPUs, Pids: defaults.Pids,
	}, k.home.Dir)
	if err != nil {
		return newCheck("engine", "", err), true
	}
	detail := e.Kind + " has " + defaults.Image
	if e.Apart {
		detail += "; it cannot see this machine's folders, so runs go by a volume"
	}
	return newCheck("engine", detail, nil), true
}
