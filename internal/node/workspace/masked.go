package workspace

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// The bytes of a masked file do not hash to the id in its index entry, so git takes
// it for unmodified only while it trusts the entry's status. Git distrusts that of
// a file which was written in the same second as the index.

// cleanMasked lists the paths of the masked files that git at home takes for unmodified.
func (t *Tree) cleanMasked() (paths []string) {
	for _, repo := range t.Repos {
		if len(repo.Masked) == 0 {
			continue
		}
		masked := map[object.ID]bool{}
		for _, m := range repo.Masked {
			masked[m.ID] = true
		}
		for _, e := range repo.index {
			if e.Flags&protocol.IndexClean != 0 && masked[e.ID] {
				paths = append(paths, repo.Path+e.Path)
			}
		}
	}
	return paths
}

// predate moves the modification times of files back to before the present second.
// built is the last time at which a command may have made something of their
// earlier versions. They stay newer than that, even if it takes a wait.
func (t *Tree) predate(paths []string, built time.Time) error {
	if len(paths) == 0 {
		return nil
	}
	now, err := t.workspace.Settle()
	if err != nil {
		return err
	}
	second := time.Unix(0, now).Truncate(time.Second)
	var recent []*tree.Item
	for _, path := range paths {
		if item := t.cache.Find(path); item != nil && item.Stat.Mtime >= second.UnixNano() {
			recent = append(recent, item)
		}
	}
	if len(recent) > 0 && !built.Before(second) {
		const tick = 10 * time.Millisecond // by which the file system's clock may lag
		time.Sleep(time.Duration(second.Add(time.Second+tick).UnixNano() - now))
		return nil
	}
	for _, item := range recent {
		if err := t.setTime(item, second.Add(-time.Nanosecond)); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) setTime(item *tree.Item, to time.Time) error {
	folder, err := t.dir.Sub(tree.Parent(item.Path))
	if err != nil {
		return err
	}
	defer folder.Close()
	name, spec := tree.Base(item.Path), unix.NsecToTimespec(to.UnixNano())
	if err := unix.UtimesNanoAt(folder.Fd(), name, []unix.Timespec{spec, spec}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Fstatat(folder.Fd(), name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	item.Stat = tree.StatOf(&st)
	return nil
}

// writesMasked reports whether the update writes a masked file that git should take for unmodified.
func (u *Update) writesMasked() bool {
	written := tree.Manifest(u.writes)
	return slices.ContainsFunc(u.Next.cleanMasked(), func(path string) bool { return written.Find(path).Exists() })
}

// stageGitLate stages each .git once the files are in place, so that its index has their status.
func (u *Update) stageGitLate() error {
	c := capture{Tree: u.tree, live: true}
	if err := c.dir.Scan(context.Background(), c.cache, c.newSelector(new(notes), nil), tree.ScanOptions{Unlock: true}); err != nil {
		return err
	}
	paths := u.Next.cleanMasked()
	for _, path := range paths {
		if item := c.cache.Find(path); item != nil && item.Taken && item.ID.IsZero() {
			_ = c.hashFile(item) // with no id, it counts as modified
		}
	}
	if err := c.predate(paths, time.Now()); err != nil {
		return err
	}
	return u.stageGit()
}
