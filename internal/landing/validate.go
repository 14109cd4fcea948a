package landing

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// maxLinkTarget is the longest symlink target that Linux stores.
const maxLinkTarget = 4095

// CheckPath refuses what tree.CheckPath refuses, and a path that any
// filesystem could read as leading into a .git.
func CheckPath(path string) error {
	if err := tree.CheckPath(path); err != nil {
		return err
	}
	if tree.LeadsIntoGit(path) {
		return errors.New("the path leads into .git")
	}
	return nil
}

// Validate refuses a list that is not the difference of two real trees: one
// out of order, with an unclean path or an illegal mode, or with anything
// below a file or a symlink. A folder's own entry may be missing.
func Validate(changes []tree.Change) error {
	byPath := make(map[string]*tree.Change, len(changes))
	for i := range changes {
		change := &changes[i]
		err := checkChange(change)
		if err == nil && i > 0 && changes[i-1].Path >= change.Path {
			err = errors.New("the path is out of order, or listed twice")
		}
		if err == nil {
			err = checkAncestors(change, byPath)
		}
		if err != nil {
			return fault.New(fault.Refused, "the result cannot land: %.200q: %w; your checkout is untouched", change.Path, err).
				WithHint("see the result with `ferry diff`, or discard it with `ferry drop`")
		}
		byPath[change.Path] = change
	}
	return nil
}

func checkChange(change *tree.Change) error {
	if err := CheckPath(change.Path); err != nil {
		return err
	}
	if !change.Old.Exists() && !change.New.Exists() {
		return errors.New("it exists on neither side")
	}
	for _, v := range []tree.Version{change.Old, change.New} {
		switch {
		case !v.Exists():
			if !v.ID.IsZero() {
				return errors.New("it has an id but no mode")
			}
		case isFolderPath(change.Path):
			if v.Mode != object.Folder || !v.ID.IsZero() {
				return errors.New("only a folder's path may end in a slash")
			}
		case !v.Mode.IsBlob():
			return fmt.Errorf("mode %o is not that of a file or a symlink", v.Mode)
		case v.ID.IsZero() || v.Size < 0:
			return errors.New("it lacks an id or a size")
		case v.Mode == object.Symlink && (v.Size == 0 || v.Size > maxLinkTarget):
			return fmt.Errorf("a symlink cannot hold %d bytes", v.Size)
		}
	}
	if change.Old.Mode.IsBlob() && change.New.Mode.IsBlob() && change.Old.ID.Hash() != change.New.ID.Hash() {
		return errors.New("its two ids are of different hash functions")
	}
	return nil
}

// checkAncestors relies on the order: "a" and "a/" come before all of "a/…".
func checkAncestors(change *tree.Change, earlier map[string]*tree.Change) error {
	for end := range len(change.Path) {
		if change.Path[end] != '/' {
			continue
		}
		if blob := earlier[change.Path[:end]]; blob != nil &&
			(blob.Old.Exists() && change.Old.Exists() || blob.New.Exists() && change.New.Exists()) {
			return fmt.Errorf("it lies below %.200q, which is a file or a symlink", blob.Path)
		}
		if folder := earlier[change.Path[:end+1]]; folder != nil && !folder.New.Exists() && change.New.Exists() {
			return fmt.Errorf("it lies in %.200q, which is removed", folder.Path)
		}
	}
	return nil
}

func isFolderPath(path string) bool { return strings.HasSuffix(path, "/") }
