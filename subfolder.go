package ferry

import (
	"context"
	"slices"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

// privateIn lists the secrets that only git can tell in a plain folder, less those that wishes allow.
func privateIn(ctx context.Context, root string, origin runs.Origin, wishes runs.Wishes) ([]string, error) {
	if !origin.Plain {
		return nil, nil
	}
	paths, err := source.PrivateIn(ctx, root)
	return slices.DeleteFunc(paths, origin.Rules(wishes).Allowed), err
}

// checkPrivate refuses to push a subfolder that has gained such a secret, since a session's rules cannot change.
func checkPrivate(ctx context.Context, session *runs.Run, record *runs.Tree) error {
	paths, err := privateIn(ctx, record.Base.Root, record.Origin, session.Wishes)
	rules := record.Origin.Rules(session.Wishes)
	for _, path := range paths {
		if !rules.Listed(path) {
			return fault.New(fault.Refused, "%q is now a local version of a flagged file, or decrypted by git-crypt, and session %q began without withholding it; nothing was sent", record.AtHome(path), session.Session.Name).
				WithHint("pull its work, end it with `ferry session down %s`, and start it again", session.Session.Name)
		}
	}
	return err
}
