package ferry

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

// withheldBy returns what the config of a project withholds, as globs for the folder at root.
func (k *call) withheldBy(project, root string) ([]string, error) {
	cfg, err := config.Load(project, k.home.Dir)
	if err != nil {
		return nil, err
	}
	return reroot(cfg.Run.Withhold, project, root), nil
}

// reroot takes globs that count from one folder, and returns those that mean the
// same files counted from another. A glob may also be a full path, or lead out with "..".
func reroot(globs []string, from, to string) (moved []string) {
	names := strings.Split(strings.Trim(to, "/"), "/")
	for _, glob := range globs {
		glob, negated := strings.CutPrefix(glob, "!")
		glob, folder := strings.CutSuffix(glob, "/")
		if glob == "" {
			continue
		} else if !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		fullGlobs := []string{path.Join(ignore.Literal(from), glob)}
		if strings.HasPrefix(glob, to+"/") {
			fullGlobs = append(fullGlobs, glob)
		}
		for _, full := range fullGlobs {
			for _, rest := range globsBelow(strings.Split(full[1:], "/"), names) {
				if folder && rest != "*" {
					rest += "/"
				}
				if negated {
					rest = "!" + rest
				}
				moved = append(moved, rest)
			}
		}
	}
	return moved
}

// globsBelow returns what is left of a glob's segments inside the folder that names lead to.
func globsBelow(segments, names []string) []string {
	switch {
	case len(segments) == 0:
		return []string{"*"}
	case len(names) == 0:
		return []string{"/" + strings.Join(segments, "/")}
	case segments[0] == "**":
		return append(globsBelow(segments, names[1:]), globsBelow(segments[1:], names)...)
	case ignore.Globs([]string{"/" + segments[0]}).Ignores(names[0] + "/"):
		return globsBelow(segments[1:], names[1:])
	}
	return nil
}

// checkRules refuses to send more to a session once a config withholds what the
// session's rules do not. Those cannot change, since its node stores all under them.
func (k *call) checkRules(ctx context.Context, session *runs.Run) error {
	for _, record := range session.Trees {
		root := record.Base.Root
		project, err := source.Find(ctx, root)
		if err != nil {
			return err
		}
		now, err := k.withheldBy(project.Root, root)
		if err != nil {
			return err
		}
		known := slices.Concat(record.Origin.Withhold, reroot(session.Wishes.Withhold, root, root))
		for _, glob := range now {
			if !strings.HasPrefix(glob, "!") && !slices.Contains(known, glob) {
				return fault.New(fault.Refused, "the config of %s now withholds %q, and session %q began without that rule; nothing was sent", project.Root, strings.TrimPrefix(glob, "/**/"), session.Session.Name).
					WithHint("pull its work, end it with `ferry session down %s`, and start it again", session.Session.Name)
			}
		}
	}
	return nil
}
