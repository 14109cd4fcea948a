package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// Captured is what a command left in a tree.
type Captured struct {
	protocol.TreeResult
	Changes tree.Patch
	// Incomplete says that the workspace holds work which is not in the result.
	Incomplete bool
}

// TrustOlderThan has Capture take an empty file that has not changed since
// started, a time on the file system's clock, for what was sent: that is how a
// crash of the node leaves content that was never synced.
func (t *Tree) TrustOlderThan(started int64) { t.started = started }

// CaptureOptions say how to capture.
type CaptureOptions struct {
	MaxBytes int64
	// Live says that the sandbox's processes are only paused. One may wake up, so
	// no path is trusted to stay what it was. Otherwise none may be left.
	Live bool
}

// Capture finds what differs from the snapshot and adds the objects that home
// needs for it to out. What cannot be read is named and counts as unchanged,
// never as deleted.
func (t *Tree) Capture(ctx context.Context, out *object.Store, options CaptureOptions) (Captured, error) {
	c, maxBytes := capture{Tree: t, batch: out.NewBatch(), live: options.Live}, options.MaxBytes
	defer c.batch.Discard()
	if !c.stands() {
		t.cache = new(tree.Item)
		reason, moved := "the command removed or replaced the whole folder", len(state.Names(t.workspace.Root())) > 0
		if moved {
			reason += "; what it left is on the node at " + t.workspace.Root()
		}
		return Captured{TreeResult: protocol.TreeResult{Notes: []protocol.Note{{Path: ".", Reason: reason}}}, Incomplete: moved}, nil
	}
	if err := c.scan(ctx); err != nil {
		return Captured{}, err
	}
	if err := c.hash(ctx, maxBytes); err != nil {
		return Captured{}, err
	}
	differ := t.files.Differ()
	c.compare(differ, t.cache)
	changes := c.withoutOneWay(differ.End())
	if !c.live {
		t.saveCache()
	}
	if len(changes) > protocol.MaxChanges {
		return Captured{}, fmt.Errorf("the command changed %d paths, over the limit of %d", len(changes), protocol.MaxChanges)
	}
	if err := c.pack(changes); err != nil {
		return Captured{}, err
	}
	t.captured = tree.PatchOf(changes)
	captured := Captured{Changes: t.captured}
	for _, repo := range t.Repos {
		refs, err := c.commits(repo, out.Dir(), maxBytes)
		if err != nil {
			return Captured{}, err
		}
		captured.Refs = append(captured.Refs, refs...)
	}
	if err := c.batch.Commit(); err != nil {
		return Captured{}, err
	}
	captured.Notes, captured.Incomplete = c.notes.sorted(), c.incomplete
	for _, pack := range out.Packs() {
		captured.PackSize += pack.Size()
	}
	return captured, nil
}

type capture struct {
	*Tree
	batch            *object.Batch
	notes            notes
	live, incomplete bool
}

// stands reports whether the tree's folder is still one. It is closed, since
// the command may have put another in its place.
func (c *capture) stands() bool {
	if c.dir != nil {
		c.dir.Close()
		c.dir = nil
	}
	_ = os.Chmod(c.workspace.Root(), 0o755) // the look below tells whether it mattered
	info, err := os.Lstat(c.Path())
	return err == nil && info.IsDir()
}

func (c *capture) scan(ctx context.Context) (err error) {
	if c.live {
		c.dir, err = tree.OpenGuarded(c.Path())
	} else if err = os.Chmod(c.Path(), 0o755); err == nil {
		c.dir, err = tree.OpenDir(c.Path())
	}
	if err != nil {
		return err
	}
	c.forced.Store(false)
	return c.dir.Scan(ctx, c.cache, c.newSelector(&c.notes, c.addedToGit()), tree.ScanOptions{Unlock: true})
}

// hash gives an id to each file that has changed, smallest first, while they fit in maxBytes.
func (c *capture) hash(ctx context.Context, maxBytes int64) error {
	var changed []*tree.Item
	for item := range c.cache.All() {
		if item.ID.IsZero() && item.Err == 0 && item.Stat.GitMode().IsBlob() && c.files.Find(item.Path).Flags&protocol.OneWay == 0 {
			changed = append(changed, item)
		}
	}
	slices.SortFunc(changed, func(a, b *tree.Item) int { return cmp.Compare(a.Stat.Size, b.Stat.Size) })
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, item := range changed {
		if maxBytes -= item.Stat.Size; maxBytes < 0 {
			item.Err = unix.EFBIG
			continue
		}
		group.Go(func() error {
			if err := c.hashFile(item); err != nil && !errors.As(err, &item.Err) {
				item.Err = unix.EIO
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

func (c *capture) hashFile(item *tree.Item) error {
	content, err := c.dir.Open(item.Path)
	if errors.Is(err, unix.EACCES) && c.dir.Chmod(item.Path, item.Stat.Mode&0o777|0o400) == nil {
		content, err = c.dir.Open(item.Path)
	}
	if err != nil {
		return err
	}
	defer content.Close()
	id, err := content.Sum(c.store.Hash)
	if err == nil {
		item.Stat, item.ID = content.Stat, id
	}
	return err
}

// withoutOneWay drops the changes to ignored files that were sent, and names the first.
func (c *capture) withoutOneWay(changes []tree.Change) []tree.Change {
	var dropped []string
	changes = slices.DeleteFunc(changes, func(change tree.Change) bool {
		oneWay := change.Old.Flags&protocol.OneWay != 0
		if oneWay && change.Old.Mode.IsBlob() {
			dropped = append(dropped, change.Path)
		}
		return oneWay
	})
	const reason = "it is ignored, so it was sent one way"
	if len(dropped) == 1 {
		c.notes.add(dropped[0], reason)
	} else if len(dropped) > 1 {
		c.notes.add(dropped[0], fmt.Sprintf("%s; so were %d more that changed", reason, len(dropped)-1))
	}
	return changes
}

// compare walks what folder holds beside the snapshot.
func (c *capture) compare(d *tree.Differ, folder *tree.Item) {
	for i := range folder.Items {
		item := &folder.Items[i]
		if !item.Taken {
			continue
		}
		sent, version := d.Visit(item.Path), item.Version()
		version.Flags = sent.Flags
		switch {
		case item.Err != 0 || !version.Exists():
			if c.noteUnread(item); item.IsFolder() {
				d.Keep(item.Path)
			}
		case item.IsFolder():
			before := len(d.Changes)
			d.Note(item.Path, sent, version)
			// A new folder that holds only what is ignored is a cache, and is no change.
			if c.compare(d, item); !sent.Exists() && len(d.Changes) == before+1 && len(item.Items) > 0 {
				d.Changes, item.Taken = d.Changes[:before], false
			}
		case item.Stat.Ctime >= c.started || item.Stat.Size > 0 || !sent.Exists():
			d.Note(item.Path, sent, version)
		}
	}
}

// noteUnread names what counts as it was sent.
func (c *capture) noteUnread(item *tree.Item) {
	switch item.Err {
	case 0:
		c.notes.add(item.Path, "a socket, FIFO or device")
	case unix.EFBIG:
		c.notes.add(item.Path, "past the size limit of a result; it is on the node at "+c.dir.Join(item.Path))
	default:
		c.notes.add(item.Path, fmt.Sprintf("could not be read (%v); it is on the node at %s", item.Err, c.dir.Join(item.Path)))
	}
	c.incomplete = c.incomplete || item.Err != 0
}

// pack adds the new content to the batch, less what has only moved.
func (c *capture) pack(changes []tree.Change) error {
	known := map[object.ID]bool{}
	for _, change := range changes {
		known[change.Old.ID] = true
	}
	for _, change := range changes {
		if !change.New.Mode.IsBlob() || known[change.New.ID] {
			continue
		}
		content, err := c.dir.Open(change.Path)
		if err == nil {
			err = c.batch.Add(change.New.ID, object.Blob, change.New.Size, content)
			content.Close()
		}
		if err != nil {
			return fmt.Errorf("storing %q: %w", change.Path, err)
		}
	}
	return nil
}
