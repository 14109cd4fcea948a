// Package spec works out what a run is. Resolve lays the caller's options over the
// config, reads the files that they name, and refuses what does not go together.
// The Spec that it returns is all that the later steps go by, and never changes.
package spec

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/supply"
)

// A Spec says what one run, one session or one batch of attempts is to be.
type Spec struct {
	// Call is the caller's, moved to the checkout that the options have chosen.
	Call   *call.Call
	Config *config.Config
	// Given has the caller's own options, and Options the same laid over the config.
	// Read an option there if no field below speaks for it.
	Given, Options settings.Values

	// Dir is the checkout that the run belongs to, or "".
	Dir string
	// Earlier is the run that this one goes on from, or nil.
	Earlier *runs.Run
	// MayStartAnew says that the checkout may have the work of Earlier. The snapshot tells which of the two to start from.
	MayStartAnew bool
	// Trees are all the folders that travel. If the checkout does, it is the first.
	Trees []source.Tree
	// Kept has the options that still count after the command has ended.
	Kept runs.KeptOptions
	// Env has the command's variables, as NAME=VALUE or NAME. It holds no key.
	Env []string
	// StartIn, if set, is where the command starts, counted from its usual folder.
	StartIn string
	// Timeout is zero for no limit.
	Timeout, Idle time.Duration

	Layout  Layout
	Tools   Tools
	Agent   Agent
	Network Network
	Image   Image
	Sandbox protocol.Sandbox
	Nodes   Nodes
	// Supply is set if home can send the agent to a sandbox that lacks it.
	Supply *supply.Agent
}

// Request is what a Spec is made from.
type Request struct {
	Options settings.Values
	// IsSession says that there is no command: the sandbox stays for many.
	IsSession bool
	// IsBatch says that several attempts share the Spec.
	IsBatch bool
	// Collect makes sure that the result of the run which --from names is at home.
	Collect func(context.Context, *runs.Run) error

	visit access
}

// inputs are what each part of a Spec is worked out from. Whatever else
// a part depends on is an argument of its function.
type inputs struct {
	call           *call.Call
	config         *config.Config
	given, options settings.Values
	kept           runs.KeptOptions
	isSession      bool
	earlier        *runs.Run
	// mayStartAnew is known once the earlier run's result is at home.
	mayStartAnew bool
}

// Resolve reads files and may ask a container engine on this machine. It contacts no node, unless Collect does.
func Resolve(ctx context.Context, c *call.Call, request Request) (*Spec, error) {
	given := request.Options
	if err := check(given); err != nil {
		return nil, err
	}
	c, earlier, err := chooseCheckout(ctx, c, given)
	if err != nil {
		return nil, err
	}
	in, err := readInputs(ctx, c, request, earlier)
	if err != nil {
		return nil, err
	}
	in, image, err := in.withImage(ctx)
	if err != nil {
		return nil, err
	}
	layout, err := in.layout(ctx, earlier)
	if err != nil {
		return nil, err
	}
	tools, err := in.tools(ctx)
	if err != nil {
		return nil, err
	}
	agent, err := in.agent(ctx, tools)
	if err != nil {
		return nil, err
	}
	if err := image.checkKeys(agent.Held); err != nil {
		return nil, err
	}
	network, err := in.network(agent)
	if err != nil {
		return nil, err
	}
	if network.None {
		agent = agent.withoutKeys()
	}
	agent, supplied := in.supply(agent)
	sandbox, err := in.sandbox(network, layout, tools, agent)
	if err != nil {
		return nil, err
	}
	if sandbox, err = in.withServices(sandbox, image.container, request.visit != notAVisit); err != nil {
		return nil, err
	}
	sandbox.ImageEnv = image.container.ImageEnv
	sandbox.HasRecipe = image.Recipe != nil
	sandbox.IsDevcontainer = len(image.container.Files) > 0
	network.Tunnels.Publish = image.withPorts(network.Tunnels.Publish, request.IsBatch)
	nodes, err := in.nodes(ctx, sandbox)
	if err != nil {
		return nil, err
	}
	if earlier != nil {
		if err := request.Collect(ctx, earlier); err != nil {
			return nil, err
		}
	}
	if in.mayStartAnew = request.followsUp(ctx, earlier) && in.isEarlierWorkHere(ctx); in.mayStartAnew {
		if tools.StandIns, err = in.readStandIns(ctx); err != nil {
			return nil, err
		}
	}
	trees, err := in.trees(ctx, earlier, layout)
	if err != nil {
		return nil, err
	}
	network = network.withRelays(agent.Relays)
	tools = agent.withPrograms(tools, network, sandbox, nodes)
	if err := agent.checkPolicies(sandbox, nodes); err != nil {
		return nil, err
	}
	// A visit's command is as the user has typed it, and resumes nothing.
	if request.visit == notAVisit {
		if agent.Conversation, err = in.conversation(ctx, agent, earlier); err != nil {
			return nil, err
		}
	}
	if network, err = in.withTunnels(ctx, network, sandbox, nodes); err != nil {
		return nil, err
	}
	// A dev container's variables join only now, since they must have no say in where the agent's key goes.
	env, _ := WithoutKeys(slices.Concat(image.container.Env, tools.Env), agent.Held)
	s := &Spec{
		Call:    c,
		Config:  in.config,
		Given:   in.given,
		Options: in.options,
		Dir:     c.Root(),
		Earlier: earlier,
		Trees:   trees,
		Kept:    in.keptOptionsFor(agent, sandbox),
		Env:     withGPUChoice(c, env, sandbox.GPUs),
		Timeout: in.timeout(),
		Idle:    min(cmp.Or(in.options.Idle, settings.DefaultIdle), settings.MaxDuration),
		Layout:  layout,
		Tools:   tools,
		Agent:   agent,
		Supply:  supplied,
		Network: network,
		Image:   image,
		Sandbox: sandbox,
		Nodes:   nodes,

		MayStartAnew: in.mayStartAnew,
	}
	return s, s.checkTracked()
}

// readInputs loads the config of the call's checkout, and lays the options over it.
func readInputs(ctx context.Context, c *call.Call, request Request, earlier *runs.Run) (in inputs, err error) {
	given := request.Options
	if c.NotFound != nil && (!given.NoWorkspace || c.Dir != "") {
		return in, c.NotFound
	}
	if earlier != nil {
		given.From = earlier.ID
		// A project's config that did not count for that run does not count for this one.
		if given.NoProjectConfig == nil && earlier.Wishes.NoProjectConfig {
			given.NoProjectConfig = new(true)
		}
	}
	cfg, err := c.Config(given.NoProjectConfig)
	if err != nil {
		return in, err
	}
	if len(cfg.Untrusted) > 0 {
		keys := strings.Join(cfg.Untrusted, ", ")
		c.Notice("until you run `ferry trust`, these settings of %s do not count: %s", config.ProjectFile, keys)
	}
	if cfg.Unread != "" {
		c.Notice("%s is not read; move its settings to the %s at the checkout's root", cfg.Unread, config.ProjectFile)
	}
	if given, err = withGlobsFromRoot(given, c.Folder()); err != nil {
		return in, err
	}
	if request.followsUp(ctx, earlier) {
		given = inheritFlags(ctx, c, given, earlier, request.IsSession)
	}
	bequest := bequestOf(c, given)
	if request.visit != notAVisit {
		bequest = bequestOfVisit(earlier)
		given, cfg = asVisit(given, cfg, earlier, request.visit)
	}
	options := given.Over(cfg.Run)
	history, err := settings.ParseHistory(options.History)
	if err != nil {
		return in, fault.New(fault.Usage, "--history: %w", err).WithHint("give auto, full, none or a number of commits")
	}
	kept := runs.KeptOptions{
		Hold:            settings.IsOn(options.Hold) && options.Branch == "",
		Strict:          settings.IsOn(options.Strict),
		Branch:          options.Branch,
		Include:         options.Include,
		Withhold:        options.Withhold,
		Allow:           options.Allow,
		Out:             options.Out,
		History:         history,
		MaxSize:         cmp.Or(options.MaxSize, settings.DefaultMaxSize),
		NoProjectConfig: settings.IsOn(options.NoProjectConfig),
		Refs:            options.WithRefs,
		Flags:           bequest,
	}
	return inputs{call: c, config: cfg, given: given, options: options, kept: kept, isSession: request.IsSession, earlier: earlier}, nil
}

// withGlobsFromRoot rewrites the caller's globs in gitignore syntax, counted from the checkout's root.
func withGlobsFromRoot(given settings.Values, typedIn config.Folder) (_ settings.Values, err error) {
	if given.Include, err = typedIn.LetThrough("--include", given.Include); err != nil {
		return given, err
	}
	if given.Allow, err = typedIn.LetThrough("--allow", given.Allow); err != nil {
		return given, err
	}
	if given.Out, err = typedIn.LetThrough("--out", given.Out); err != nil {
		return given, err
	}
	given.Withhold, err = typedIn.Withhold(given.Withhold)
	return given, err
}

func (in inputs) timeout() time.Duration {
	if in.options.Timeout == protocol.NoTimeout {
		return 0
	}
	return min(in.options.Timeout, settings.MaxDuration)
}

// keptOptionsFor holds the result of an agent that was told to change nothing, since nothing stops it inside.
func (in inputs) keptOptionsFor(agent Agent, sandbox protocol.Sandbox) runs.KeptOptions {
	kept := in.kept
	isReadOnly := agent.Profile != nil && agent.Profile.AsksForNoChange(in.options.Command)
	if isReadOnly && sandbox.Kind != protocol.NoSandbox && kept.Branch == "" {
		kept.Hold = true
		in.call.Notice("%s's read-only sandbox cannot start inside ferry's, so whatever it changes is held instead", agent.Profile.Name)
	}
	return kept
}

// Checkout returns the checkout if that travels, and otherwise nil.
func (s *Spec) Checkout() *source.Checkout {
	if len(s.Trees) == 0 || s.Trees[0].Origin.Beside {
		return nil
	}
	return s.Trees[0].Checkout
}

// IsContained is false for --sandbox none.
func (s *Spec) IsContained() bool { return s.Sandbox.Kind != protocol.NoSandbox }

// IsBuiltIn reports whether the sandbox is the built-in one, which alone is lent the node's toolchains.
func (s *Spec) IsBuiltIn() bool { return isBuiltIn(s.Sandbox) }

func isBuiltIn(sandbox protocol.Sandbox) bool {
	return slices.Contains([]string{"", protocol.Auto, protocol.Namespaces}, sandbox.Kind) && sandbox.Image == ""
}
