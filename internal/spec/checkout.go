package spec

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/source"
)

// chooseCheckout moves the call to the checkout that the run is about: that of the run which --from
// names, or the one in the agent's own arguments, or else the caller's. That project's config then counts.
func chooseCheckout(ctx context.Context, c *call.Call, given settings.Values) (_ *call.Call, earlier *runs.Run, err error) {
	if c, err = followAgent(ctx, c, given); err != nil || given.From == "" {
		return c, nil, err
	}
	if earlier, err = c.FindRun(ctx, given.From); err != nil {
		return nil, nil, err
	}
	if earlier.Dir == c.Root() || len(earlier.Trees) == 0 {
		return c, earlier, nil
	}
	checkout, err := source.Find(ctx, earlier.Dir)
	if err != nil {
		return nil, nil, fault.New(fault.Usage, "cannot go on from run %s: %w", earlier.ID, err).
			WithHint("put its checkout back, or print its work with `ferry diff %s`", earlier.ID)
	}
	return c.In(checkout), earlier, nil
}

// followAgent moves the call to the checkout that the agent's own arguments name, if they do, as in `codex -C ../other`.
func followAgent(ctx context.Context, c *call.Call, given settings.Values) (*call.Call, error) {
	if len(given.Command) < 2 {
		return c, nil
	}
	cfg, err := c.UserConfig()
	if err != nil {
		return nil, err
	}
	profile, err := cfg.Profile(given.Agent.Profile, given.Command)
	if profile == nil {
		return c, err
	}
	flag := profile.WorkingDir(given.Command)
	if flag == nil {
		return c, nil
	}
	if given.NoWorkspace {
		return nil, fault.New(fault.Usage, "%s's %s chooses a checkout, and --no-workspace sends none", profile.Name, flag.Flag).
			WithHint("leave out one of them")
	}
	checkout, err := FindAgentDir(ctx, c, profile, flag)
	if err != nil {
		return nil, err
	}
	return c.In(checkout), c.Recover(ctx, checkout.Root)
}

// FindAgentDir returns the checkout that holds the folder which an agent's own flag names.
func FindAgentDir(ctx context.Context, c *call.Call, profile *agent.Profile, flag *agent.DirFlag) (*source.Checkout, error) {
	dir := flag.Dir
	if !filepath.IsAbs(dir) {
		dir = cmp.Or(c.Dir, ".") + "/" + dir
	}
	// The path is not cleaned first, so that ".." after a symlink leads where it would for the agent.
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
