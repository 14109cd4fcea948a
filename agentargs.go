package ferry

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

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
	var dropped []string
	if command.Env, dropped = withoutHeld(command.Env, run.Agent.Held); len(dropped) > 0 {
		k.notice("%s is not passed in: this session keeps that key outside", strings.Join(dropped, ", "))
	}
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
	contained := run.Sandbox.Kind != protocol.NoSandbox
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
		if profile.AsksForNoChange(command.Args) {
			k.notice("%s's read-only sandbox cannot start inside ferry's, so it can change the session's files", profile.Name)
		}
		command.Args = profile.WithoutOwnSandbox(command.Args)
	}
	return nil
}
