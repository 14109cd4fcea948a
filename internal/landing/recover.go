package landing

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// A Recovery is what became of an interrupted landing.
type Recovery struct {
	Run string
	// Undo says that it was an undo that was interrupted.
	Undo bool
	// Finished says that it now stands in full. Otherwise it was rolled back.
	Finished bool
	// Kept lists the paths that a rollback left alone, because they had been
	// edited since they were written.
	Kept []string
}

// recoverJournal cannot be cancelled: that would leave the checkout half old.
func (c *Checkout) recoverJournal() (*Recovery, error) {
	j := c.newJournal()
	data, err := os.ReadFile(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = j.parse(data)
	}
	if err != nil {
		return nil, fault.New(fault.Held, "a landing was interrupted, and its journal cannot be read: %w", err).WithKind(fault.Damaged).
			WithHint("look over the checkout, where a .ferry-landing-* folder holds the replaced files; then delete that folder and %s",
				j.path)
	}
	if j.Token == "" {
		return nil, c.unlink(anywhere(j.path))
	}
	recovery := &Recovery{Run: j.Run, Undo: j.Undo, Finished: j.phase == committed}
	// A killed process may have written its last phase and not flushed it.
	if err = c.barrier(outside(j.path)); err == nil && recovery.Finished {
		err = c.finish(j)
	} else if err == nil {
		recovery.Kept, err = c.rollBack(j)
	}
	if err != nil {
		return nil, fault.New(fault.Held, "%s was interrupted, and recovering from that failed: %w; the checkout may hold part of it",
			j.subject(), err).
			WithHint("%s; the next ferry command in this checkout tries again", remedy(err))
	}
	return recovery, nil
}

// finish publishes the record of a committed landing and clears up.
func (c *Checkout) finish(j *journal) error {
	if err := c.rename(anywhere(j.nextRecordPath()), anywhere(j.recordPath())); err != nil && !isGone(err) {
		return err
	}
	return c.clearUp(j)
}

// clearUp ends a journal whose staging folders can go. Its own removal need not be
// durable: should it come back, all this is done again to no effect.
func (c *Checkout) clearUp(j *journal) error {
	set := []dirty{outside(j.Dir)}
	for i, top := range j.Tops {
		if err := c.removeStagingDir(j, i); err != nil {
			return err
		}
		set = append(set, c.inside(top))
	}
	if err := j.order(set...); err != nil {
		return err
	}
	return c.unlink(anywhere(j.path))
}

// rollBack takes back whichever steps were taken, clears up, and returns the
// paths that it left alone. It can be interrupted and repeated at any point.
func (c *Checkout) rollBack(j *journal) (kept []string, err error) {
	if j.phase == swapping {
		if kept, err = c.swapBack(j); err != nil {
			return nil, err
		}
		if err := c.flushSwaps(j); err != nil {
			return nil, err
		}
		next := staging
		if len(kept) > 0 {
			next = abandoned
		}
		if err := j.enter(next); err != nil {
			return nil, err
		}
	}
	if j.phase == staging {
		if err := c.unlink(anywhere(j.archivePath())); err != nil {
			return nil, err
		}
	}
	if err := c.unlink(anywhere(j.nextRecordPath())); err != nil {
		return nil, err
	}
	return kept, c.clearUp(j)
}

func (c *Checkout) swapBack(j *journal) ([]string, error) {
	var b stagingDirs
	defer func() { b.close() }()
	for i := range j.Tops {
		stagingDir, err := c.reopenStagingDir(j, i)
		if err != nil {
			return nil, err
		}
		b = append(b, stagingDir)
	}
	kept := make([][]string, len(j.steps))
	for _, wave := range slices.Backward(waves(j.steps)) {
		err := tree.InParallel(context.Background(), c.workers, len(wave), func(n int) (err error) {
			i := wave[n]
			if slot := b.slot(j, i); slot.in != noFolder {
				kept[i], err = c.takeBack(j, &j.steps[i], slot)
			} else {
				kept[i] = []string{j.steps[i].Path}
			}
			return atPath(j.steps[i].Path, err)
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.Concat(kept...), nil
}

// takeBack reverses one step, and returns the paths at which it left the
// user's edits instead.
func (c *Checkout) takeBack(j *journal, s *step, slot place) (kept []string, err error) {
	if err := c.finishExchange(s, slot); err != nil {
		return nil, err
	}
	if restored, err := c.restore(s, slot); err != nil {
		return nil, err
	} else if !restored {
		kept = append(kept, s.Path)
	}
	if !s.Before.Mode.IsBlob() && !s.After.Mode.IsBlob() {
		return kept, nil
	}
	// The slot is about to be deleted. Anything in it but the step's two sides
	// is an edit that raced with a swap, and a program may still be making one.
	awaitWriters(slot, time.Now().Add(writerPatience))
	for _, p := range []place{slot, aside(slot)} {
		known := false
		for _, side := range []state{{}, s.After, s.Before} {
			if !known && err == nil {
				known, err = holds(p, side)
			}
		}
		if err != nil {
			return nil, err
		}
		if !known {
			path, err := c.rescue(j, s.Bench, p, s.Path)
			if err != nil {
				return nil, err
			}
			kept = append(kept, path)
		}
	}
	return kept, nil
}

// finishExchange completes or reverses an exchange in three moves that was cut short.
func (c *Checkout) finishExchange(s *step, slot place) error {
	if waiting, err := aside(slot).exists(); err != nil || !waiting {
		return err
	}
	if full, err := slot.exists(); err != nil {
		return err
	} else if !full {
		return c.move(aside(slot), slot)
	}
	err := c.root.at(s.Path, func(p place) error { return c.move(aside(slot), p) })
	if isGone(err) || isTaken(err) {
		return nil
	}
	return err
}

// restore reports whether the path is now free of the step's effect. The slot
// tells whether the step was taken: until then it holds After.
func (c *Checkout) restore(s *step, slot place) (restored bool, err error) {
	if !s.removesFolder() {
		if untaken, err := holds(slot, s.After); err != nil || untaken {
			if waiting, _ := aside(slot).exists(); waiting {
				return false, err
			}
			return untaken, err
		}
	}
	slotFull, err := slot.exists()
	if err != nil {
		return false, err
	}
	err = c.root.at(s.Path, func(p place) error {
		unedited, err := holds(p, s.After)
		switch {
		case err != nil:
		case unedited && slotFull == s.Before.Exists():
			err = c.swap(slot, slotFull, p, s.After.Exists())
			restored = err == nil
		case s.removesFolder():
			var now state
			now, err = lstat(p)
			restored = now.Mode == object.Folder
		default:
			restored, err = holds(p, s.Before)
		}
		return err
	})
	if isGone(err) || isTaken(err) {
		return !s.Before.Exists() && isGone(err), nil
	}
	return restored, err
}

// reopenStagingDir opens staging folder i, or returns noFolder if the folder that held it is
// gone. A staging folder that was deleted, as `git clean -x` does, is made again from the
// archive; its mark comes last, to say that it is whole.
func (c *Checkout) reopenStagingDir(j *journal, i int) (folder, error) {
	stagingDir, err := c.root.descend(j.stagingPath(i))
	if err == nil {
		marked, err := place{stagingDir, stagingMark}.exists()
		if marked {
			return stagingDir, nil
		}
		stagingDir.close()
		if err != nil {
			return noFolder, err
		}
	} else if !isGone(err) {
		return noFolder, err
	}
	if err := c.removeStagingDir(j, i); err != nil {
		return noFolder, err
	}
	if stagingDir, err = c.makeStagingDir(j.stagingPath(i)); isGone(err) {
		return noFolder, nil
	} else if err != nil {
		return noFolder, err
	}
	if err := c.refillStagingDir(j, i, stagingDir); err != nil {
		stagingDir.close()
		return noFolder, err
	}
	return stagingDir, nil
}

// refillStagingDir puts every original in its slot, as if all steps had been taken.
// Only those whose paths hold After are then swapped back.
func (c *Checkout) refillStagingDir(j *journal, i int, stagingDir folder) error {
	set := []dirty{c.inside(j.stagingPath(i))}
	for n := range j.steps {
		s, slot := &j.steps[n], place{stagingDir, strconv.Itoa(n)}
		if s.Bench != i || !s.Before.Exists() {
			continue
		}
		saved := savedBlobs{dir: j.Dir, saved: map[object.ID]savedBlob{s.Before.ID: s.Saved}}
		_, err := c.stage(context.Background(), slot, &step{}, s.Before, saved)
		if errors.Is(err, fs.ErrNotExist) {
			err = c.unlink(slot) // With the archive gone too, the path stays as it is.
		}
		if err != nil {
			return atPath(s.Path, err)
		}
		set = append(set, c.inside(j.stagingPath(i)+slot.name))
	}
	if err := c.barrier(set...); err != nil {
		return err
	}
	return c.markStagingDir(stagingDir)
}
