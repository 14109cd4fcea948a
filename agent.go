package ferry

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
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
	// hosts are to be allowed, and mute ones answered with a 404.
	hosts, mute []string
	// env holds the placeholders.
	env    []string
	logins []protocol.Login
	// profile is nil for a command that is no agent, and then so are the rest.
	profile      *agent.Profile
	kit          *agent.Kit
	conversation *agent.Conversation
}

func (k *call) agentHome() *agent.Home {
	home := &agent.Home{Dir: os.Getenv("HOME"), Getenv: os.Getenv, Passed: map[string]string{}, Notice: k.notice}
	if runtime.GOOS == "darwin" {
		home.Security = "/usr/bin/security"
	}
	return home
}

// followAgent moves the call to the checkout that the agent's own arguments name, if they do.
func (k *call) followAgent(ctx context.Context, options *Options) error {
	if len(options.Command) < 2 {
		return nil
	}
	cfg, err := config.Load("", k.home.Dir)
	if err != nil {
		return err
	}
	profile, err := cfg.Profile(options.Agent.Profile, options.Command)
	if profile == nil {
		return err
	}
	flag := profile.WorkingDir(options.Command)
	if flag == nil {
		return nil
	} else if options.NoWorkspace {
		return fault.New(fault.Usage, "%s's %s chooses a checkout, and --no-workspace sends none", profile.Name, flag.Flag).WithHint("leave out one of them")
	}
	if k.checkout, err = k.findAgentDir(ctx, profile, flag); err != nil {
		return err
	}
	k.notFound = nil
	return result.Recover(ctx, k.home, k.root(), k.notice)
}

func (k *call) findAgentDir(ctx context.Context, profile *agent.Profile, flag *agent.DirFlag) (*source.Checkout, error) {
	dir := flag.Dir
	if !filepath.IsAbs(dir) {
		dir = cmp.Or(k.client.Dir, ".") + "/" + dir
	}
	// Not cleaned first: ".." after a symlink leads where it would for the agent.
	dir, err := filepath.EvalSymlinks(dir + "/")
	if err != nil || flag.Dir == "" {
		return nil, fault.New(fault.Usage, "%s's %s names %q, which is no folder", profile.Name, flag.Flag, flag.Dir).
			WithHint("give a folder on this machine; ferry turns it into the path inside")
	}
	checkout, err := source.Find(ctx, dir)
	if err == nil && checkout.Repo == nil {
		err = fault.New(fault.Usage, "%s's %s names %q, which is in no git checkout", profile.Name, flag.Flag, flag.Dir).
			WithHint("to send a plain folder, give it to ferry's own -C instead")
	}
	return checkout, err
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
	home.KeyCommands = s.config.Agents.KeyCommands
	for _, variable := range environment(s.Env) {
		name, value, _ := strings.Cut(variable, "=")
		home.Passed[name] = value
	}
	access, err := home.Access(ctx, profile, s.Command, grants)
	if err != nil {
		return err
	}
	s.Env = slices.DeleteFunc(s.Env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(access.Held, name)
	})
	a := &s.agent
	a.keys, a.env, a.logins, a.profile = access.Keys, access.Env, access.Logins, profile
	if profile != nil {
		a.hosts, a.mute, a.kit = slices.Clone(profile.Hosts), profile.Mute, home.Kit(profile, access, s.rules)
		s.grant("agent " + profile.Name)
	}
	for _, key := range a.keys {
		a.hosts = append(a.hosts, key.Hosts...)
	}
	for _, key := range a.describeKeys() {
		s.grant("key " + key)
	}
	if _, err := egress.ParsePatterns(slices.Concat(a.hosts, a.mute)...); err != nil {
		return fault.New(fault.Usage, "in --key or the agent's profile: %w", err).WithHint("write a host as HOST, HOST:PORT or *.DOMAIN")
	}
	return nil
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
	if profile == nil {
		return nil
	}
	t.run.Agent = protocol.AgentRecord{Profile: profile.Name, Logins: t.agent.logins}
	// A set-up may install the agent, and the user's PATH may lead to it.
	t.placer.NeedsProgram = (len(t.Command) == 0 || profile.Runs(t.Command)) && t.Tools.Setup == "" &&
		!slices.ContainsFunc(t.Env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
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
	contained := t.sandbox.Kind != uncontained
	if message.Agent, err = t.agent.kit.Furnish(dirs, contained); err != nil {
		return err
	}
	message.Agent.Env = environment(message.Agent.Env)
	t.signInWhereSynced(message)
	command.Args = withDir(profile, *command, contained)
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
				tree.Excludes = slices.Concat(tree.Excludes, []byte("\n"+ignore.Literal(name)+"\n"))
				file.Path = name
				message.Agent.InTrees[tree.Name] = append(message.Agent.InTrees[tree.Name], file)
			}
		}
	}
}

// uncontained is the kind of sandbox in which an agent keeps its own.
const uncontained = "none"

// withDir points the agent's flag at the folder that the command starts in.
// Without a sandbox only the node knows that folder's path.
func withDir(profile *agent.Profile, command protocol.Command, contained bool) []string {
	if !contained {
		command.Dir = "."
	}
	return profile.WithDir(command.Args, command.Dir)
}

// adaptJob may change a command that is to run in the session that run is.
func (k *call) adaptJob(ctx context.Context, run *runs.Run, command *protocol.Command) error {
	cfg, err := config.Load("", k.home.Dir)
	if err != nil {
		return err
	}
	profile, err := cfg.Agents.Profile(run.Agent.Profile, command.Args)
	if profile == nil {
		return err
	} else if run.Agent.Profile == "" {
		k.notice("this session has no key or settings for %[1]s; `ferry session up --agent %[1]s` starts one that has", profile.Name)
		return nil
	}
	contained := run.Sandbox.Kind != uncontained
	// A path inside stands as it is: the session has its trees already.
	if flag := profile.WorkingDir(command.Args); flag != nil && !strings.HasPrefix(flag.Dir+"/", protocol.WorkspaceDir+"/") {
		named, err := k.findAgentDir(ctx, profile, flag)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(run.Trees, func(tree runs.Tree) bool { return tree.Base.Root == named.Root })
		if i < 0 {
			return fault.New(fault.Usage, "%s's %s names %q, which this session does not hold", profile.Name, flag.Flag, flag.Dir).
				WithHint("name a folder of its checkout, or start a session there")
		}
		command.Dir = path.Join(protocol.WorkspaceDir, run.Trees[i].Base.Name, named.Subfolder)
		command.Args = withDir(profile, *command, contained)
	}
	if contained {
		command.Args = profile.WithoutOwnSandbox(command.Args)
	}
	return nil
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
