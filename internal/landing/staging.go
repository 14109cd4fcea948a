package landing

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// stagingMark keeps a staging folder out of `git add`, `git stash -u` and `git clean`,
// should the user get to the checkout before recovery does.
const stagingMark = ".gitignore"

// stagingDirs are the open temporary folders of a landing. Step i has slot i.
type stagingDirs []folder

func (b stagingDirs) close() {
	for _, stagingDir := range b {
		stagingDir.close()
	}
}

func (b stagingDirs) slot(j *journal, i int) place {
	return place{b[j.steps[i].Bench], strconv.Itoa(i)}
}

func (c *Checkout) makeStagingDir(path string) (folder, error) {
	if err := c.root.at(path, func(p place) error { return c.mkdir(p, 0o700) }); err != nil {
		return noFolder, err
	}
	return c.root.descend(path)
}

func (c *Checkout) markStagingDir(stagingDir folder) error {
	return c.writeFile(place{stagingDir, stagingMark}, []byte("*\n"))
}

// stageAll fills the slots, and corrects each After to what the filesystem made of it.
func (c *Checkout) stageAll(ctx context.Context, j *journal, b stagingDirs, blobs Blobs) error {
	return tree.InParallel(ctx, c.workers, len(j.steps), func(i int) (err error) {
		switch s := &j.steps[i]; {
		case s.After.Exists():
			s.After, err = c.stage(ctx, b.slot(j, i), s, s.After, blobs)
		case s.removesFolder():
			// The folder goes by rmdir, which cannot take a file with it. This
			// likeness is what a rollback puts in its place.
			_, err = c.stage(ctx, b.slot(j, i), s, s.Before, nil)
		}
		return atPath(j.steps[i].Path, err)
	})
}

// stage creates want, which is one side of s, in an empty slot.
func (c *Checkout) stage(ctx context.Context, slot place, s *step, want state, blobs Blobs) (got state, err error) {
	switch want.Mode {
	case object.Folder:
		want.Perm |= 0o700 // Else it could be neither moved nor filled.
		err = c.mkdir(slot, want.Perm&0o777)
	case object.Symlink:
		var target string
		if target, err = readLinkBlob(ctx, blobs, want.Version); err == nil {
			err = c.syscall("symlink", slot.name, func() error { return unix.Symlinkat(target, int(slot.in), slot.name) })
		}
	default:
		err = c.stageFile(ctx, slot, s, want, blobs)
	}
	if err != nil {
		return state{}, err
	}
	return c.setOwnerAndMode(slot, want, s.obeysUmask)
}

func (c *Checkout) stageFile(ctx context.Context, slot place, s *step, want state, blobs Blobs) error {
	out, err := c.create(slot, want.Perm&0o777)
	if err != nil {
		return err
	}
	if err = copyBlob(ctx, out, blobs, want.Version); err == nil && s.Before.Mode.IsFile() {
		_ = c.root.at(s.Path, func(old place) error {
			copyAttributes(old, out.file)
			return nil
		})
	}
	closeErr := out.file.Close()
	return cmp.Or(err, closeErr)
}

// stagedFiles lists what must be flushed for the filled staging folders to be durable.
func (c *Checkout) stagedFiles(j *journal) []dirty {
	var set []dirty
	for i, top := range j.Tops {
		set = append(set, c.inside(top), c.inside(j.stagingPath(i)))
	}
	for i := range j.steps {
		if s := &j.steps[i]; s.After.Mode.IsFile() {
			set = append(set, c.inside(j.stagingPath(s.Bench)+strconv.Itoa(i)))
		}
	}
	return set
}

// removeStagingDir deletes staging folder i with all in it.
func (c *Checkout) removeStagingDir(j *journal, i int) error {
	stagingDir, err := c.root.descend(j.stagingPath(i))
	if isGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer stagingDir.close()
	names, err := stagingDir.list()
	if err != nil {
		return err
	}
	err = tree.InParallel(context.Background(), c.workers, len(names), func(n int) error {
		slot := place{stagingDir, names[n]}
		if now, err := lstat(slot); err != nil {
			return err
		} else if now.Mode != object.Folder {
			return c.unlink(slot)
		}
		err := c.rmdir(slot)
		if isTaken(err) {
			_, err = c.rescue(j, i, slot, "folder")
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.root.at(j.stagingPath(i), c.rmdir)
}

// rescue moves what is the user's and has no place to go back to out of staging folder
// i, to a new name beside it, which it returns.
func (c *Checkout) rescue(j *journal, i int, slot place, was string) (string, error) {
	path := fmt.Sprintf("%sferry-kept-%s-%s-%.40s", j.Tops[i], j.Token, slot.name, tree.Base(was))
	return path, c.root.at(path, func(to place) error { return c.move(slot, to) })
}
