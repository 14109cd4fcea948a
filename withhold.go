package ferry

import (
	"context"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

// withheldBy returns what the config of a project withholds, as globs for the folder at root.
func (k *call) withheldBy(project, root string) ([]string, error) {
	cfg, err := k.configOf(config.Folder{Root: project})
	if err != nil {
		return nil, err
	}
	return config.Reroot(cfg.Run.Withhold, project, root), nil
}

// checkRules refuses to send more to a session once a config withholds what the
// session's rules do not. Those cannot change, since its node stores all under them.
func (k *call) checkRules(ctx context.Context, session *runs.Run) error {
	asStarted := *k
	asStarted.noProjectConfig = &session.Wishes.NoProjectConfig
	for i := range session.Trees {
		project, glob, err := asStarted.newlyWithheld(ctx, &session.Trees[i], session.Wishes)
		if err != nil {
			return err
		}
		if glob != "" {
			name := session.Session.Name
			return fault.New(fault.Refused, "the config of %s now withholds %q, and session %q began without that rule; nothing was sent", project, glob, name).
				WithHint("pull its work, end it with `ferry session down %s`, and start it again", name)
		}
	}
	return nil
}

// newlyWithheld returns a glob that the config of a tree's project has gained since
// the tree was sent with wishes, or "".
func (k *call) newlyWithheld(ctx context.Context, record *runs.Tree, wishes runs.Wishes) (project, glob string, err error) {
	root := record.Base.Root
	found, err := source.Find(ctx, root)
	if err != nil {
		return "", "", err
	}
	now, err := k.withheldBy(found.Root, root)
	if err != nil {
		return "", "", err
	}
	known := slices.Concat(record.Origin.Withhold, config.Reroot(wishes.Withhold, root, root))
	for _, glob := range now {
		if !strings.HasPrefix(glob, "!") && !slices.Contains(known, glob) {
			return found.Root, strings.TrimPrefix(glob, "/**/"), nil
		}
	}
	return found.Root, "", nil
}

// allowedIn reads the globs of `apply --allow`. A path counts from where the user
// stands, which may be in a tree beside the run's checkout.
func (k *call) allowedIn(run *runs.Run, typed []string) ([]string, error) {
	inside := k.within(run)
	globs, err := inside.folder(inside.root()).LetThrough("--allow", typed)
	if inside.root() == run.Dir {
		return globs, err
	}
	for i, glob := range globs {
		if strings.HasPrefix(glob, "./") {
			globs[i] = glob[1:] // Origin.Own would drop it
		}
	}
	return globs, err
}
