package source

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/object"
)

// A git checkout or a landing writes many files one after another. A snapshot that is taken meanwhile mixes old
// and new files, so it must not be sent.

const (
	// longestWait bounds how long a snapshot waits for such a writer.
	longestWait = time.Minute
	silentWait  = 500 * time.Millisecond
	// clockSlack covers file systems that round times, and the instant between git's writing the index and HEAD.
	clockSlack = 2 * time.Second
)

// takeConsistent is take, but it fails with errIndexMoved if git or a landing was
// writing the tree meanwhile. By then that writer has finished.
func (t *builder) takeConsistent(ctx context.Context) (*Snapshot, error) {
	if t.Ref != "" {
		return t.take(ctx)
	}
	started := time.Now()
	landed := landing.LastActive(t.checkoutState.LandingDir())
	snapshot, err := t.take(ctx)
	unsteady := t.checkNoWriter(ctx, started, landed)
	if unsteady == nil {
		return snapshot, err
	}
	if err == nil {
		snapshot.Close()
	}
	return nil, unsteady
}

func (t *builder) checkNoWriter(ctx context.Context, started, landed time.Time) error {
	landingDir := t.checkoutState.LandingDir()
	if err := t.waitWhile(ctx, "another run is landing", func() bool { return landing.UnderWay(landingDir) }); err != nil {
		return err
	}
	moved := !landing.LastActive(landingDir).Equal(landed)
	for _, r := range t.repos {
		if err := t.waitWhile(ctx, "git is at work", r.gitIsWriting); err != nil {
			return err
		}
		moved = moved || r.indexIsDue(started) || r.indexMoved(ctx, started) || r.headMoved(ctx, started)
	}
	if !moved {
		return nil
	}
	return fault.New(fault.Transfer, "%q keeps changing, so nothing was sent: %w", t.Root, errIndexMoved).
		WithHint("let git and other landings finish there, then try again")
}

// waitWhile waits until busy returns false. what describes the writer, for messages.
func (t *builder) waitWhile(ctx context.Context, what string, busy func() bool) error {
	tell := sync.OnceFunc(func() { t.Notice("waiting while %s in %q", what, t.Root) })
	for began := time.Now(); busy(); {
		if time.Since(began) > silentWait && t.Notice != nil {
			tell()
		}
		if time.Since(began) > longestWait {
			return fault.New(fault.Transfer, "%s in %q and has not finished in a minute, so nothing was sent", what, t.Root).
				WithHint("try again when it has, or send a commit with --ref")
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// gitIsWriting reports whether a git command may be writing the working tree. While
// one does, it keeps index.lock open. A commit that waits for a hook or an editor
// has closed its lock, and nobody has a stale one open.
func (r *repo) gitIsWriting() bool {
	info, err := os.Lstat(r.indexLock())
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	// Git sets this for the programs that it starts. As its filter or merge driver, ferry would wait for itself.
	if _, startedByGit := os.LookupEnv("GIT_PREFIX"); startedByGit {
		return false
	}
	open, known := isOpen(r.indexLock())
	return open || !known && time.Since(info.ModTime()).Abs() < clockSlack
}

// indexIsDue reports whether git has written a new index since started, and has yet to put it in place.
func (r *repo) indexIsDue(started time.Time) bool {
	info, err := os.Lstat(r.indexLock())
	return err == nil && info.Size() > 0 && info.ModTime().After(started) && time.Since(info.ModTime()) >= 0
}

func (r *repo) indexLock() string { return filepath.Join(r.GitDir, "index.lock") }

// indexMoved reports whether the index now lists other files than the snapshot saw, or files that were written
// meanwhile. A refresh by `git status` does neither.
func (r *repo) indexMoved(ctx context.Context, started time.Time) bool {
	if r.IndexVersion() == r.index.Version {
		return false
	}
	now, err := r.ReadIndex(ctx)
	if err != nil {
		return false // the snapshot's own error says more
	}
	since := uint32(started.Add(-clockSlack).Unix())
	return !slices.EqualFunc(r.index.Entries, now.Entries, func(a, b object.IndexEntry) bool {
		rewritten := a.Stat != b.Stat && b.Stat.CtimeSec >= since
		return a.Path == b.Path && a.ID == b.ID && a.Mode == b.Mode && a.Flags == b.Flags && !rewritten
	})
}

// headMoved reports whether HEAD was read before a checkout had ended. Git moves
// it last, so there is no need to ask unless the index was written just now.
func (r *repo) headMoved(ctx context.Context, started time.Time) bool {
	if r.head.Commit.IsZero() || started.Sub(r.index.Written) > clockSlack {
		return false
	}
	now, err := r.Commit(ctx, "HEAD")
	return err == nil && now != r.head.Commit
}
