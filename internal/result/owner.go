package result

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/runs"
)

// gitWrites are the parts of a .git that git writes when it stores objects and refs.
var gitWrites = []string{"objects", "refs", "logs", "packed-refs", "reftable", "lfs"}

// handBack gives what git has written as root to the user who owns the
// repository, who could otherwise no longer commit there. For any other user it does nothing.
func (r *Result) handBack(ctx context.Context, t *Tree, repo *runs.Repo) {
	if os.Geteuid() != 0 {
		return
	}
	folder := filepath.Join(t.base.Root, repo.Path)
	if info, err := os.Lstat(filepath.Join(folder, ".git")); err != nil || info.IsDir() && statusOf(info).Uid == 0 {
		return
	}
	found, err := git.Discover(context.WithoutCancel(ctx), folder)
	if err == nil && found != nil {
		err = giveToOwner(found.CommonDir)
	}
	if err != nil {
		r.Notice("some files in the .git of %q may still be root's: %v; `chown -R` gives them to its owner", folder, err)
	}
}

func statusOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// giveToOwner follows no symlink out of gitDir, and leaves a file alone that has another name, which could lie anywhere.
func giveToOwner(gitDir string) error {
	root, err := os.OpenRoot(gitDir)
	if err != nil {
		return err
	}
	defer root.Close()
	top, err := root.Stat(".")
	if err != nil || statusOf(top).Uid == 0 {
		return err
	}
	owner := statusOf(top)
	give := func(path string, _ fs.DirEntry, walkErr error) error {
		info, err := root.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		if status := statusOf(info); status.Uid == 0 && (info.IsDir() || status.Nlink == 1) {
			return root.Lchown(path, int(owner.Uid), int(owner.Gid))
		}
		return walkErr
	}
	var errs []error
	for _, name := range gitWrites {
		errs = append(errs, fs.WalkDir(root.FS(), name, give))
	}
	return errors.Join(errs...)
}
