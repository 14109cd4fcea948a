package sshserver

import (
	"context"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/session"
)

// suffix makes a host's name of a run's.
const suffix = ".ferry"

// findRun returns the live run that a host's name means. ssh has put that name in lower case, and an editor
// starts ssh in any folder. So neither the letter case nor the folder may choose between two runs.
func findRun(ctx context.Context, c *call.Call, host string) (*runs.Run, error) {
	ref := strings.TrimSuffix(strings.ToLower(host), suffix)
	if ref == "" {
		return nil, fault.New(fault.Usage, "the host %q names no run", host).WithHint("write it as RUN%s", suffix)
	}
	if ref == "last" {
		here, err := c.FindCheckout(ctx)
		if err != nil {
			return nil, err
		}
		return session.Enter(ctx, here, ref)
	}
	named := c.Home.Catalog().Where(func(s runs.Summary) bool { return s.ID == ref || strings.ToLower(s.Name) == ref })
	if len(named) == 0 {
		return session.Enter(ctx, c, ref)
	}
	live := slices.DeleteFunc(slices.Clone(named), func(run *runs.Run) bool { return run.State != runs.Running })
	if len(live) > 1 {
		finished := follow.Finished(ctx, c, live)
		live = slices.DeleteFunc(live, func(run *runs.Run) bool { return finished[run.ID] })
	}
	if len(live) == 0 {
		return session.Enter(ctx, c, named[0].ID)
	}
	// In one checkout, a name that is used again means the newest run, as it does for every verb.
	newest := live[0]
	for _, other := range live {
		if other.Name != newest.Name || other.Dir != newest.Dir {
			const text = "%q could be run %s (%q in %q) or run %s (%q in %q)"
			return nil, fault.New(fault.Usage, text, ref, newest.ID, newest.Name, newest.Dir, other.ID, other.Name, other.Dir).
				WithKind(fault.Ambiguous).WithHint("use the id, as in %s%s", newest.ID, suffix)
		}
	}
	return newest, nil
}
