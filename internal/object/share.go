package object

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Share gives the object folder dir the named pack too, as hard links, or as
// copies if it lies on another volume. It does nothing if dir has the pack already.
func (s *Store) Share(name, dir string) error {
	for _, suffix := range packSuffixes {
		source := filepath.Join(s.dir, "pack", name+suffix)
		target := filepath.Join(dir, "pack", name+suffix)
		want, err := os.Stat(source)
		if err != nil {
			return err
		}
		// A pack that is sent again in the place of a damaged one has its name and size, and may have its time.
		// So those are believed only where no link can be made.
		has, err := os.Stat(target)
		if err == nil && os.SameFile(has, want) || linkOver(source, target) == nil {
			continue
		}
		if err == nil && has.Size() == want.Size() && has.ModTime().Equal(want.ModTime()) {
			continue
		}
		_ = os.Remove(target) // if it stays, what follows fails
		if err := copyFile(source, target); err != nil {
			return err
		}
		if err := os.Chtimes(target, want.ModTime(), want.ModTime()); err != nil {
			return err
		}
	}
	return nil
}

// linkOver makes target a hard link to source. A file that is there gives way in one step.
func linkOver(source, target string) error {
	if err := os.Link(source, target); !errors.Is(err, fs.ErrExist) {
		return err
	}
	staged := target + ".new"
	_ = os.Remove(staged) // if it stays, the link fails
	if err := os.Link(source, staged); err != nil {
		return err
	}
	return os.Rename(staged, target)
}

func copyFile(source, target string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	if _, err := io.Copy(to, from); err != nil {
		_ = to.Close()
		return err
	}
	return to.Close()
}
