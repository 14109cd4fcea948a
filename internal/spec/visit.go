package spec

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/sandbox/backend"
	"github.com/ferry/ferry/internal/settings"
)

// A visit is a run on the result of one that has ended, in surroundings like that one's. It never has
// more rights, whatever the configs say by now. With the same rights it finds the same workspace, and so the build output.

// Surroundings returns what the record of a run keeps for a later visit.
func (s *Spec) Surroundings(salt string) runs.Surroundings {
	kept := runs.Surroundings{
		Salt:     salt,
		Sandbox:  s.Sandbox,
		Mounts:   s.Layout.Mounts,
		Tools:    s.Tools.Folders,
		NoLend:   s.Tools.NoLend,
		Net:      s.Network.Proxy.Rules,
		Hosts:    s.Network.Proxy.Hosts,
		Advisory: s.Network.Advisory,
		Grants:   s.Options.Agent.Keys,
		Keys:     s.Agent.KeyNames(),
		HasCheck: s.Options.Check != "",
	}
	kept.MaxTokens = max(s.Options.Agent.MaxTokens, 0)
	kept.Setup = kept.Digest(s.Tools.Setup)
	kept.Upstream = kept.Digest(s.Options.Network.UpstreamProxy)
	for _, file := range s.Layout.Files {
		kept.Files = append(kept.Files, file.Dest)
	}
	for _, variable := range s.Env {
		kept.Variables = append(kept.Variables, nameOf(variable))
		if !strings.Contains(variable, "=") {
			kept.Passed = append(kept.Passed, variable)
		}
	}
	return kept
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

// access is how much of the earlier run's reach a visit is to have.
type access int

const (
	notAVisit access = iota
	sameAccess
	// withoutKeys has the rules of --net, but no agent and no key.
	withoutKeys
	withoutNetwork
)

// ResolveVisit is Resolve for a visit to earlier, whose result is at home. Of the request's options it takes
// the command, its variables, its timeout and Detach. It also returns, in words, what the run had and the visit lacks.
func ResolveVisit(ctx context.Context, c *call.Call, earlier *runs.Run, request Request) (s *Spec, lacks []string, err error) {
	had := earlier.Surroundings
	own := request.Options
	request.Options = settings.Values{Command: own.Command, Env: own.Env, Timeout: own.Timeout, Detach: own.Detach, From: earlier.ID}
	request.visit = sameAccess
	if _, revoked := earlier.Tunnels.Changed(); len(revoked) > 0 {
		request.visit = withoutNetwork // the rules that it started with would open those hosts again
	}
	for ; ; request.visit++ {
		s, err = Resolve(ctx, c, request)
		refusal, _ := errors.AsType[*fault.Error](err)
		lacksCredential := refusal != nil && refusal.Code == fault.Credential
		if request.visit == withoutNetwork || !lacksCredential && (err != nil || s.isWithin(had)) {
			break
		}
	}
	if err != nil {
		return nil, nil, err
	}
	s.Sandbox.ImageEnv = had.Sandbox.ImageEnv
	// A config or an env file may have more variables by now.
	s.Env = slices.DeleteFunc(s.Env, func(variable string) bool {
		return !slices.Contains(had.Variables, nameOf(variable)) && !slices.Contains(own.Env, variable)
	})
	return s, s.lacks(earlier), nil
}

// isWithin reports whether s reaches no more than an earlier run did, and by the same way.
func (s *Spec) isWithin(had runs.Surroundings) bool {
	has := s.Surroundings(had.Salt)
	return has.Upstream == had.Upstream && len(without(has.Hosts, had.Hosts))+len(without(has.Keys, had.Keys)) == 0
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(each string) bool { return slices.Contains(others, each) })
}

func (s *Spec) lacks(earlier *runs.Run) (lacks []string) {
	had := earlier.Surroundings
	if had.Salt == "" {
		return []string{"whatever network, keys, variables and set-up it had, which an earlier ferry did not record"}
	}
	has := s.Surroundings(had.Salt)
	add := func(isLacking bool, what string, names ...string) {
		if isLacking {
			lacks = append(lacks, strings.TrimSpace(what+" "+strings.Join(names, ", ")))
		}
	}
	variables := slices.Compact(slices.Sorted(slices.Values(without(had.Variables, has.Variables))))
	allowed, _ := earlier.Tunnels.Changed()
	add(has.Setup != had.Setup, "its set-up")
	add(len(without(had.Net, has.Net)) > 0 && !slices.Contains(had.Net, "none"), "its network")
	add(len(allowed) > 0, "the rules that were allowed later:", allowed...)
	add(len(without(had.Keys, has.Keys)) > 0, "its keys")
	add(len(variables) > 0, "the variables", variables...)
	add(len(had.Files) > 0, "the files", had.Files...)
	add(len(earlier.Tunnels.Publish)+len(earlier.Tunnels.Forward) > 0, "its ports")
	return lacks
}

// asVisit returns the options of a visit to earlier, and a config that adds no right to them. The globs count from the checkout's root.
func asVisit(given settings.Values, now *config.Config, earlier *runs.Run, reach access) (settings.Values, *config.Config) {
	had, kept := earlier.Surroundings, earlier.Wishes
	given.On = earlier.Node.Name
	given.Hold = new(true)
	given.Include = kept.Include
	given.WithRefs = kept.Refs
	given.Allow = kept.Allow
	// A rule that the config has gained refuses the visit, as it does any run from that result.
	given.Withhold = slices.Concat(kept.Withhold, without(now.Run.Withhold, kept.Withhold))
	given.MaxSize = kept.MaxSize
	given.History = historyText(kept.History)
	given.Sandbox = sandboxOf(earlier)
	given.Sandbox.Services = mapped(had.Sandbox.Services, func(file string) string { return path.Join(earlier.Dir, file) })
	for _, mount := range had.Mounts {
		given.Mounts = append(given.Mounts, settings.Mount(mount))
	}
	given.Env = slices.Concat(had.Passed, given.Env)
	given.Tools = settings.Tools{Folders: had.Tools, NoLend: &had.NoLend}
	given.Network = settings.Network{Allow: []string{"none"}, Advisory: new(had.Advisory || earlier.Sandbox.Advisory)}
	given.Agent = settings.Agent{Profile: agent.None}
	if had.Salt != "" && reach != withoutNetwork {
		given.Network.Allow = had.Net
	}
	if had.Salt != "" && reach == sameAccess {
		given.Agent.Keys = had.Grants
		given.Agent.MaxTokens = had.MaxTokens
		if earlier.Agent.Profile != "" {
			given.Agent.Profile = earlier.Agent.Profile
		}
	}
	// What is on record only as a name or a digest can come from the config alone.
	cfg := *now
	cfg.Run = settings.Values{Env: now.Run.Env, Tools: settings.Tools{EnvFiles: now.Run.Tools.EnvFiles}}
	if had.Digest(now.Run.Network.UpstreamProxy) == had.Upstream {
		cfg.Run.Network = settings.Network{UpstreamProxy: now.Run.Network.UpstreamProxy, UpstreamCA: now.Run.Network.UpstreamCA}
	}
	if had.Digest(now.Run.Tools.Setup) == had.Setup && reach != withoutNetwork {
		cfg.Run.Tools.Setup = now.Run.Tools.Setup
	}
	return given, &cfg
}

// historyText reverses settings.ParseHistory.
func historyText(depth int) string {
	words := map[int]string{settings.HistoryAuto: "auto", settings.HistoryFull: "full", settings.HistoryNone: "none"}
	return cmp.Or(words[depth], strconv.Itoa(depth))
}

// sandboxOf returns the options for the sandbox that a run had.
func sandboxOf(run *runs.Run) settings.Sandbox {
	had := run.Surroundings.Sandbox
	options := settings.Sandbox{
		Image:      run.Sandbox.Image,
		Entrypoint: &had.Entrypoint,
		AllowSudo:  &had.AllowSudo,
		Docker:     &had.Docker,
		CapAdd:     had.CapAdd,
		Memory:     had.Memory,
		CPUs:       had.CPUs,
		Pids:       had.Pids,
		GPU:        had.GPUs.String(),
		User:       had.User,
		Workdir:    had.Workdir,
		Runtime:    had.Runtime,
		Disk:       had.Disk,
		Kind:       protocol.Auto,
	}
	// A pod is no kind that a user names. It follows from the node.
	if slices.Contains(backend.Names(), run.Sandbox.Kind) {
		options.Kind = run.Sandbox.Kind
	}
	return options
}
