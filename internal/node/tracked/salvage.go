//go:build linux

package tracked

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path"
	"strings"
)

var errNoFolder = errors.New("it is no longer a folder")

// Unpack writes an engine's tar archive of a tree to the empty folder dir, from which Out can then copy. It runs on the node, and
// the archive is not trusted. The files become the caller's, and keep only their executable bit.
func Unpack(archive io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	entries := tar.NewReader(archive)
	if top, err := entries.Next(); err != nil {
		return err
	} else if top.Typeflag != tar.TypeDir {
		return errNoFolder
	}
	for {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = unpackOne(root, entry, entries)
		}
		if err != nil {
			return err
		}
	}
}

func unpackOne(root *os.Root, entry *tar.Header, content io.Reader) error {
	name := belowTop(entry.Name)
	switch entry.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(entry.Linkname, name)
	case tar.TypeLink:
		return root.Link(belowTop(entry.Linkname), name)
	case tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600|entry.FileInfo().Mode()&0o100)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	}
	return nil
}

// belowTop takes the tree's own name off the name of an entry.
func belowTop(name string) string {
	_, rest, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	return path.Clean(rest)
}
