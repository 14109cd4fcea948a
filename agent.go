package ferry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// Agent says which agent the command is, and which keys it may use.
type Agent struct {
	// Profile is the name of one, or "none". The default is the command's name.
	Profile string
	// Keys are VAR@HOST[/PATH]. The command finds a placeholder in $VAR, which
	// becomes the key in its requests to that host. The key is the variable's
	// value in Options.Env or in this process, or comes from the config's key_command.
	Keys []string
}

type agentSettings struct {
	keys []protocol.Key
	// hosts are to be allowed, and mute ones answered with a 404. servers are those
	// of hosts that the agent's settings here name.
	hosts, mute, servers []string
	// env holds the placeholders, and held names the variables that stay outside.
	env, held []string
	logins    []protocol.Login
	// policies are an administrator's files, which bind the agent on this machine.
	policies []string
	// profile is nil for a command that is no agent, and then so are the rest.
	profile      *agent.Profile
	kit          *agent.Kit
	conversation *agent.Conversation
}

func (k *call) agentHome() *agent.Home {
	home := &agent.Home{Dir: os.Getenv("HOME"), Getenv: os.Getenv, Notice: k.notice}
	if runtime.GOOS == "darwin" {
		home.Security = "/usr/bin/security"
	}
	return home
}

// settleAgent sets s.agent, and takes the keys out of s.Env. In a session there is no command yet.
func (s *settings) settleAgent(ctx context.Context, k *call) (err error) {
	profile, err := s.config.Profile(s.Agent.Profile, s.Command)
	if err != nil {
		return err
	}
	grants, err := parseGrants(slices.Concat(s.config.Run.Agent.Keys, s.Agent.Keys))
	if err != nil || profile == nil && len(grants) == 0 {
		return err
	}
	home := k.agentHome()
	if k.checkout != nil && !s.NoWorkspace {
		home.Root = k.checkout.Root
		home.WorkDir = filepath.Join(k.checkout.Root, k.checkout.Subfolder)
	}
	home.KeyCommands = s.config.Agents.KeyCommands
	home.Passed, home.FromFiles = byName(s.tools.ownEnv), byName(s.Env)
	maps.DeleteFunc(home.FromFiles, func(name, value string) bool { return home.Passed[name] == value })
	access, err := home.Access(ctx, profile, s.Command, grants)
	if err != nil {
		return err
	}
	s.Env, _ = withoutHeld(s.Env, access.Held)
	a := &s.agent
	a.keys, a.env, a.logins, a.profile = access.Keys, access.Env, access.Logins, profile
	a.held, a.servers = access.Held, access.Servers
	a.policies = access.Policies
	a.warnOfKeysIn(k, s.Command)
	if profile != nil {
		a.hosts, a.mute, a.kit = slices.Concat(profile.Hosts, a.servers), profile.Mute, home.Kit(profile, access, s.rules)
		s.grant("agent " + profile.Name)
	}
	for _, key := range a.keys {
		a.hosts = append(a.hosts, key.Hosts...)
	}
	a.hosts = slices.Compact(slices.Sorted(slices.Values(a.hosts)))
	for _, key := range a.describeKeys() {
		s.grant("key " + key)
	}
	if err := a.checkHosts(); err != nil {
		return fault.New(fault.Usage, "in --key or the agent's profile: %w", err).WithHint("write a host as HOST, HOST:PORT or *.DOMAIN")
	}
	return nil
}

// warnOfKeysIn is for a "$VAR" that the user's own shell has expanded.
func (a *agentSettings) warnOfKeysIn(k *call, command []string) {
	const shortestKey = 12 // a shorter one may be a common word
	line, told := strings.Join(command, "\n"), map[string]bool{}
	for _, key := range a.keys {
		if slices.Contains(a.held, key.Name) && !told[key.Name] && len(key.Secret) >= shortestKey && strings.Contains(line, key.Secret) {
			told[key.Name] = true
			k.notice("the command line holds the value of %[1]s, so the command can read it and the record keeps it; for the placeholder, write sh -c '… $%[1]s'", key.Name)
		}
	}
}

// checkHosts also refuses a host such as "public", which the node would take for that rule.
func (a *agentSettings) checkHosts() error {
	if _, err := egress.ParsePatterns(slices.Concat(a.hosts, a.mute)...); err != nil {
		return err
	}
	for _, host := range a.hosts {
		if rules, _ := egress.ParseRules([]string{host}); len(rules.Hosts) == 0 {
			return fmt.Errorf("%q is a word of --net, and no host", host)
		}
	}
	return nil
}

// byName returns the value that env leaves each of its variables with.
func byName(env []string) map[string]string {
	values := map[string]string{}
	for _, variable := range environment(env) {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	return values
}

// withoutHeld returns env less the variables that held names, and the names of those.
func withoutHeld(env, held []string) (rest, dropped []string) {
	for _, variable := range env {
		if name, _, _ := strings.Cut(variable, "="); slices.Contains(held, name) {
			dropped = append(dropped, name)
		} else {
			rest = append(rest, variable)
		}
	}
	return rest, dropped
}

func parseGrants(keys []string) (grants []agent.Grant, err error) {
	for _, text := range keys {
		grant, err := agent.ParseGrant(text)
		if err != nil {
			return nil, err
		}
		grants = append(grants, grant)
	}
	return grants, nil
}

// describeKeys lists them as VAR@HOST.
func (a *agentSettings) describeKeys() (described []string) {
	for _, key := range a.keys {
		for _, host := range key.Hosts {
			described = append(described, key.Name+"@"+host)
		}
	}
	return described
}

// agentProgram is what a node must have for a session with an agent, or "".
func (t *trip) agentProgram() string {
	if t.agent.profile == nil || len(t.agent.profile.Programs) > 0 {
		return ""
	}
	return t.agent.profile.Name
}

// prepareAgent runs before a node is asked for, once t.run.From is known. It sets t.run.Agent.
func (t *trip) prepareAgent(ctx context.Context) error {
	profile := t.agent.profile
	if t.run.Agent = (protocol.AgentRecord{Logins: t.agent.logins, Held: t.agent.held}); profile == nil {
		return nil
	}
	t.run.Agent.Profile = profile.Name
	if err := t.checkPolicies(); err != nil {
		return err
	}
	if t.sandbox.Kind != protocol.NoSandbox && t.Branch == "" && profile.AsksForNoChange(t.Command) {
		t.run.Wishes.Hold = true
		t.notice("%s's read-only sandbox cannot start inside ferry's, so whatever it changes is held instead", profile.Name)
	}
	// A set-up may install the agent, and the user's PATH may lead to it.
	t.placer.NeedsProgram = (len(t.Command) == 0 || profile.Runs(t.Command)) && t.Tools.Setup == "" &&
		!slices.ContainsFunc(t.Env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
	t.needAgentInImage()
	if t.run.From == "" {
		return nil
	}
	if flag := profile.WorkingDir(t.Command); flag != nil {
		if named, err := t.findAgentDir(ctx, profile, flag); err != nil || named.Root != t.root() {
			return cmp.Or[error](err, fault.New(fault.Usage, "%s's %s names another checkout than run %s came from", profile.Name, flag.Flag, t.run.From).
				WithHint("leave out one of them"))
		}
	}
	if len(profile.Resume.Files) > 0 {
		return t.findConversation(ctx)
	}
	return nil
}

// findConversation looks past runs of other commands, such as the tests between two turns.
func (t *trip) findConversation(ctx context.Context) error {
	profile := t.agent.profile
	for id := t.run.From; id != ""; {
		earlier, err := t.home.Find(id, t.root())
		if err != nil {
			break
		}
		if id = earlier.From; earlier.Agent.Profile != profile.Name {
			continue
		}
		file, err := t.attachment(ctx, earlier, protocol.ConversationAttachment)
		if err == nil {
			t.agent.conversation, err = profile.ReadConversation(file)
			file.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.notice("the conversation of run %s cannot be read: %v", earlier.ID, err)
		}
		break
	}
	if t.agent.conversation == nil {
		t.notice("run %s left no conversation of %s, so a new one starts", t.run.From, profile.Name)
	}
	return nil
}

// packAgent fills in its part of the trip for t.run.Node, and may change its command.
func (t *trip) packAgent(_ context.Context, message *protocol.Trip) (err error) {
	profile, command := t.agent.profile, &message.Command
	if profile == nil {
		message.Agent.Env = t.agent.env
		return nil
	}
	dirs := []string{command.Dir, protocol.WorkspaceDir}
	for _, tree := range message.Trees {
		dirs = append(dirs, path.Join(protocol.WorkspaceDir, tree.Name))
		for _, repo := range tree.Repos {
			dirs = append(dirs, path.Join(protocol.WorkspaceDir, tree.Name, repo.Path))
		}
	}
	contained := t.sandbox.Kind != protocol.NoSandbox
	places := t.agentPlaces(contained)
	t.agent.kit.CarryProject(t.sends)
	if message.Agent, err = t.agent.kit.Furnish(dirs, places, contained); err != nil {
		return err
	}
	message.Agent.Env = environment(message.Agent.Env)
	t.signInWhereSynced(message)
	command.Args = withDir(profile, *command, contained)
	command.Args = t.agent.kit.WithSettings(command.Args, places)
	if earlier := t.agent.conversation; earlier != nil {
		message.Agent.Files = append(message.Agent.Files, earlier.Files...)
		command.Args = profile.Resuming(command.Args, earlier.ID)
	}
	if contained {
		command.Args = profile.WithoutOwnSandbox(command.Args)
	}
	return nil
}

// signInWhereSynced is for an agent whose own folder goes with --sync, less its
// login. The file with the placeholder takes that place, and does not come home.
func (t *trip) signInWhereSynced(message *protocol.Trip) {
	message.Agent.InTrees = map[string][]protocol.HomeFile{}
	for i := range message.Trees {
		tree := &message.Trees[i]
		for _, file := range message.Agent.Files {
			name, hidden := strings.CutPrefix("~/"+file.Path, tree.Dest+"/")
			if hidden && t.agent.kit.IsLogin(file.Path) {
				tree.Lent = append(slices.Clip(tree.Lent), name)
				file.Path = name
				message.Agent.InTrees[tree.Name] = append(message.Agent.InTrees[tree.Name], file)
			}
		}
	}
}

func (t *trip) planAgent(plan *Plan) {
	if plan.Keys = append(plan.Keys, t.agent.describeKeys()...); t.agent.profile != nil {
		plan.Agent = t.agent.profile.Name
	}
}

// flagsGiven names the flags that a run in place cannot honour.
func (a Agent) flagsGiven() (flags []string) {
	if len(a.Keys) > 0 {
		flags = append(flags, "--key")
	}
	if a.Profile != "" && a.Profile != agent.None {
		flags = append(flags, "--agent")
	}
	return flags
}
