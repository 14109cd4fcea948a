package session

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/trip"
)

// A Command is to be run in a session. See ferry.ExecOptions.
type Command struct {
	Args    []string
	Dir     string
	User    string
	Env     []string
	Timeout time.Duration
	Detach  bool
	Streams call.Streams
}

// Check refuses a command that could never start.
func (c Command) Check() error {
	if err := spec.CheckCommand(c.Args); err != nil {
		return err
	}
	return settings.Values{Command: append(slices.Clip(c.Args), c.Dir), Env: c.Env, Timeout: c.Timeout}.Validate()
}

// Exec runs a command beside any others, and returns when its own process has ended.
func (l Live) Exec(ctx context.Context, asked Command) (*follow.Exit, error) {
	command := asked.Streams.Command(asked.Detach)
	command.Args = asked.Args
	command.Dir = asked.Dir
	command.User = cmp.Or(asked.User, l.user)
	if err := l.admitUser(ctx, command.User); err != nil {
		return nil, err
	}
	command.Timeout = asked.Timeout
	if command.Timeout == 0 && !l.run.IsSession() {
		command.Timeout = protocol.NoTimeout // a run's timeout is for its own command
	}
	env := spec.WithoutForeignGPUs(l.call, asked.Env, l.run.Surroundings.Sandbox.GPUs)
	if asked.Streams.Terminal != nil {
		// The sandbox's own TERM is that of whatever started it, which may have been a script.
		env = append([]string{"TERM=" + cmp.Or(os.Getenv("TERM"), "xterm"), "COLORTERM"}, env...)
	}
	var dropped []string
	command.Env, dropped = spec.WithoutKeys(spec.Environment(env), l.run.Agent.Held)
	if len(dropped) > 0 {
		l.call.Notice("%s is not passed in: this %s keeps that key outside", strings.Join(dropped, ", "), l.noun())
	}
	command, err := l.adaptToAgent(ctx, command)
	if err != nil {
		return nil, err
	}
	stopExplaining := follow.ExplainSetUp(ctx, l.call, l.run)
	defer stopExplaining()
	return follow.Job(ctx, l.call, l.run, command, asked.Streams, asked.Detach)
}

// adaptToAgent changes the arguments of a command that is an agent, as a run would.
func (l Live) adaptToAgent(ctx context.Context, command protocol.Command) (protocol.Command, error) {
	cfg, err := l.call.UserConfig()
	if err != nil {
		return command, err
	}
	profile, err := cfg.Agents.Profile(l.run.Agent.Profile, command.Args)
	if profile == nil {
		return command, err
	}
	if l.run.Agent.Profile == "" {
		verb := "run"
		if l.run.IsSession() {
			verb = "session up"
		}
		l.call.Notice("this %[1]s has no key or settings for %[2]s; `ferry %[3]s --agent %[2]s` starts one that has",
			l.noun(), profile.Name, verb)
		return command, nil
	}
	isContained := l.run.Sandbox.Kind != protocol.NoSandbox
	// A path inside the sandbox stands as it is, since the session has its trees already.
	if flag := profile.WorkingDir(command.Args); flag != nil && !strings.HasPrefix(flag.Dir+"/", protocol.WorkspaceDir+"/") {
		named, err := spec.FindAgentDir(ctx, l.call, profile, flag)
		if err != nil {
			return command, err
		}
		i := slices.IndexFunc(l.run.Trees, func(tree runs.Tree) bool { return tree.Base.Root == named.Root })
		if i < 0 {
			const text = "%s's %s names %q, which this %s does not hold"
			return command, fault.New(fault.Usage, text, profile.Name, flag.Flag, flag.Dir, l.noun()).
				WithHint("name a folder of its checkout, or start a session there")
		}
		command.Dir = path.Join(protocol.WorkspaceDir, l.run.Trees[i].Base.Name, named.Subfolder)
		command.Args = trip.ArgsWithDir(profile, command, isContained)
	}
	if isContained {
		if profile.AsksForNoChange(command.Args) {
			l.call.Notice("%s's read-only sandbox cannot start inside ferry's, so it can change the %s's files", profile.Name, l.noun())
		}
		command.Args = profile.WithoutOwnSandbox(command.Args)
	}
	return command, nil
}

// Logs writes the output of a command that was detached: so far, or with untilEnd, all of it as it comes.
func (l Live) Logs(ctx context.Context, id string, stdout, stderr io.Writer, untilEnd bool) (*follow.Exit, error) {
	return follow.JobLogs(ctx, l.call, l.run, id, stdout, stderr, untilEnd)
}

// Port keeps the session's own ports open until ctx ends, and also port, which is [LOCAL:]PORT or "".
func (l Live) Port(ctx context.Context, port string, ready func(address string)) error {
	if port == "" {
		return follow.HoldPorts(ctx, l.call, l.run, nil, ready)
	}
	ports, err := spec.ParsePublished([]string{port})
	if err != nil {
		return err
	}
	return follow.HoldPorts(ctx, l.call, l.run, &ports[0], ready)
}
