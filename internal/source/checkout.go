// Package source turns a checkout, or a plain folder, into a snapshot. That holds the raw bytes of its files and,
// for each repository, its index, metadata and history, without what is withheld. The package never writes to the
// checkout or its repository.
//
// Take is the entry point. It scans the tree (select.go), hashes the files (identify.go), chooses the commits to
// send (history.go), looks for secrets in them (search.go) and in uncommitted files (examine.go), and builds the
// result (assemble.go). Snapshot.Ship then works out what a node lacks.
package source

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/paths"
)

// Checkout is the tree that holds some folder.
type Checkout struct {
	Root string
	// Subfolder is that folder, as a manifest's path.
	Subfolder string
	// Repo is nil for a plain folder.
	Repo *git.Repo
}

// Find returns the working tree that holds dir, or else dir as a plain folder.
func Find(ctx context.Context, dir string) (*Checkout, error) {
	real, err := filepath.Abs(dir)
	if err == nil {
		real, err = filepath.EvalSymlinks(real + "/")
	}
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fault.New(fault.Usage, "cannot use the folder %q: %w", dir, err).WithHint("give -C a folder that exists")
	}
	real = Respell(real)
	repo, err := git.Discover(ctx, real)
	if err != nil {
		// A git that is missing or too old explains the failure better.
		if _, versionErr := git.Version(ctx); versionErr != nil {
			return nil, versionErr
		}
		return nil, err
	}
	if repo == nil {
		return &Checkout{Root: real}, nil
	}
	subfolder, inside := paths.Below(repo.Root, real+"/")
	if !inside {
		// Git knows the folder by another path, as it does behind a firmlink of macOS.
		subfolder, err = git.At(real).Prefix(ctx)
		if err != nil {
			return nil, err
		}
	}
	return &Checkout{Root: repo.Root, Subfolder: subfolder, Repo: repo}, nil
}

// Hash is the hash function of the checkout's snapshots.
func (c *Checkout) Hash() object.Hash {
	if c.Repo == nil {
		return object.SHA1
	}
	return c.Repo.Hash
}

// Identity is a path that all worktrees of one repository share.
func (c *Checkout) Identity() string {
	if c.Repo == nil {
		return c.Root
	}
	return c.Repo.CommonDir
}

// Name is the tree's name inside the sandbox.
func (c *Checkout) Name() string {
	return cmp.Or(strings.Trim(filepath.Base(c.Root), "/"), "root")
}

// Check refuses a plain folder that holds a whole home or system.
func (c *Checkout) Check() error {
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	_, holdsHome := paths.Below(c.Root, Respell(home)+"/")
	if c.Repo == nil && (holdsHome || slices.Contains([]string{"/home", "/Users"}, c.Root)) {
		return fault.New(fault.Refused,
			"%q is no checkout, and sending it would copy a whole home or system, with its keys and logins", c.Root).
			WithHint("go to the project's folder, name it with -C, or pass --no-workspace")
	}
	return nil
}
