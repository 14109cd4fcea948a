package ferry

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

// A subfolder of a repository travels as a plain folder, whose snapshot asks git
// nothing. So the secrets that only git can tell are found here.

// privateIn lists those in the tree at root that wishes do not allow.
func privateIn(ctx context.Context, root string, origin runs.Origin, wishes runs.Wishes) ([]string, error) {
	if !origin.Plain {
		return nil, nil
	}
	in, err := source.Find(ctx, root)
	if err != nil || in.Subfolder == "" {
		return nil, err
	}
	paths, err := flaggedAndChanged(ctx, in)
	if err != nil {
		return nil, err
	}
	more, err := decrypted(ctx, git.At(root))
	return slices.DeleteFunc(append(paths, more...), origin.Rules(wishes).Allowed), err
}

func flaggedAndChanged(ctx context.Context, in *source.Checkout) (changed []string, err error) {
	index, err := in.Repo.ReadIndex(ctx)
	var paths []string
	var ids []object.ID
	for _, e := range index.Entries {
		if e.Flags&(object.SkipWorktree|object.AssumeUnchanged) == 0 || !strings.HasPrefix(e.Path, in.Subfolder) {
			continue
		}
		if info, err := os.Lstat(filepath.Join(in.Root, e.Path)); err == nil && info.Mode().IsRegular() {
			paths, ids = append(paths, e.Path), append(ids, e.ID)
		}
	}
	if len(paths) == 0 {
		return nil, err
	}
	now, err := in.Repo.StoredIDs(ctx, paths)
	for i, id := range now {
		if id != ids[i] {
			changed = append(changed, paths[i][len(in.Subfolder):])
		}
	}
	return changed, err
}

// decrypted lists the files that git-crypt covers in a folder of an unlocked repository.
func decrypted(ctx context.Context, folder git.Runner) (covered []string, err error) {
	encrypts := func(filter string) bool { return strings.HasPrefix(filter, "git-crypt") || filter == "crypt" }
	config, err := folder.Config(ctx)
	if !slices.ContainsFunc(config, func(s git.Setting) bool {
		filter, ok := strings.CutPrefix(strings.TrimSuffix(s.Key, filepath.Ext(s.Key)), "filter.")
		return ok && encrypts(filter)
	}) {
		return nil, err
	}
	listed, err := folder.Output(ctx, "", "ls-files", "-z", "--cached", "--others")
	if err != nil || listed == "" {
		return nil, err
	}
	paths := strings.Split(strings.TrimSuffix(listed, "\x00"), "\x00")
	filters, err := folder.Attributes(ctx, paths, "filter")
	for i, filter := range filters {
		if encrypts(filter[0]) {
			covered = append(covered, paths[i])
		}
	}
	return covered, err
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
