package workspace

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/tree"
)

// exchange swaps two names at once. It fails with errors.ErrUnsupported on a file system that cannot.
func exchange(a *tree.Dir, aName string, b *tree.Dir, bName string) error {
	err := unix.Renameat2(a.Fd(), aName, b.Fd(), bName, unix.RENAME_EXCHANGE)
	if errors.Is(err, unix.EINVAL) {
		return errors.ErrUnsupported
	}
	return err
}

// renameIfFree moves a file to a name at which nothing stands.
func renameIfFree(from *tree.Dir, fromName string, to *tree.Dir, toName string) error {
	err := unix.Renameat2(from.Fd(), fromName, to.Fd(), toName, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err := unix.Linkat(from.Fd(), fromName, to.Fd(), toName, 0); err != nil {
		return err
	}
	return unix.Unlinkat(from.Fd(), fromName, 0)
}
