package source

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
)

// PrivateIn lists the secrets in a repository's subfolder that only git can identify. Such a subfolder is sent as
// a plain folder, whose snapshot does not ask git.
func PrivateIn(ctx context.Context, folder string) ([]string, error) {
	in, err := Find(ctx, folder)
	if err != nil || in.Subfolder == "" {
		return nil, err
	}
	paths, err := flaggedAndChanged(ctx, in)
	if err != nil {
		return nil, err
	}
	more, err := decrypted(ctx, git.At(folder))
	return append(paths, more...), err
}

func flaggedAndChanged(ctx context.Context, in *Checkout) (changed []string, err error) {
	index, err := in.Repo.ReadIndex(ctx)
	var paths []string
	var ids []object.ID
	for _, e := range index.Entries {
		if e.Flags&(object.SkipWorktree|object.AssumeUnchanged) == 0 || !strings.HasPrefix(e.Path, in.Subfolder) {
			continue
		}
		if info, err := os.Lstat(filepath.Join(in.Root, e.Path)); err == nil && info.Mode().IsRegular() {
			paths = append(paths, e.Path)
			ids = append(ids, e.ID)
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
	config, err := folder.Config(ctx)
	if !unlocked(config) {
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
