package archive

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// Target returns where a copy of something called name goes, as cp has it: into
// dest if that is a folder, or ends in a slash, and otherwise to dest itself.
func Target(dest, name string) string {
	if info, err := os.Stat(dest); err == nil && info.IsDir() || dest[len(dest)-1] == '/' {
		return filepath.Join(dest, name)
	}
	return dest
}

// Unpack makes target what the archive holds, with any folders above it. A folder
// is merged with one that is there. Each file is replaced whole or not at all,
// keeps its permissions, and is never written through a symlink in the folder.
// skip, which may be nil, is asked about each path in a folder, with its target if it is a symlink.
func Unpack(in io.Reader, target string, skip func(path, link string) bool) error {
	if real, err := filepath.EvalSymlinks(target); err == nil {
		target = real
	}
	var root *os.Root
	defer func() {
		if root != nil {
			_ = root.Close()
		}
	}()
	// Only what lies in a folder that was seen to be real is written.
	folders := map[string]bool{}
	return read(in, func(e entry, content io.Reader) (err error) {
		var link []byte
		if e.Mode == object.Symlink {
			if link, err = io.ReadAll(io.LimitReader(content, tree.MaxPath)); err != nil {
				return err
			}
			content = bytes.NewReader(link)
		}
		switch {
		case e.Path == "" && e.Mode == object.Folder:
			root, err = openFolder(target)
			folders[""] = true
		case e.Path == "":
			if root, err = openFolder(filepath.Dir(target)); err == nil {
				err = replace(root, filepath.Base(target), e.Mode, content)
			}
		case !folders[tree.Parent(e.Path)] || skip != nil && skip(e.Path, string(link)):
		case e.Mode == object.Folder:
			err = makeFolder(root, path.Clean(e.Path))
			folders[e.Path] = true
		default:
			err = replace(root, e.Path, e.Mode, content)
		}
		return err
	})
}

func openFolder(name string) (*os.Root, error) {
	if err := os.MkdirAll(name, 0o777); err != nil {
		return nil, err
	}
	return os.OpenRoot(name)
}

func makeFolder(root *os.Root, name string) error {
	err := root.Mkdir(name, 0o777)
	if info, statErr := root.Lstat(name); errors.Is(err, fs.ErrExist) && statErr == nil && info.IsDir() {
		return nil
	}
	return err
}

func replace(root *os.Root, name string, mode object.Mode, content io.Reader) error {
	temp := path.Join(path.Dir(name), ".ferry-"+rand.Text()[:10])
	old, err := root.Lstat(name)
	if err == nil && !old.Mode().IsRegular() && old.Mode().Type() != fs.ModeSymlink {
		err := fmt.Errorf("%q is in the way, and is no file", filepath.Join(root.Name(), name))
		if old.IsDir() {
			return inTheWay(err.Error())
		}
		return err
	}
	keepsMode := err == nil && old.Mode().IsRegular() && mode != object.Symlink
	if err = create(root, temp, mode, content); err == nil && keepsMode {
		err = root.Chmod(temp, old.Mode().Perm())
	}
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp)
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			failed.Op = "write"
			failed.Path = filepath.Join(root.Name(), name)
		}
	}
	return err
}

func create(root *os.Root, name string, mode object.Mode, content io.Reader) error {
	if mode == object.Symlink {
		target, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return root.Symlink(string(target), name)
	}
	perm := fs.FileMode(mode&0o111 | 0o666)
	// Half a file under any name would be taken for the session's work.
	if unnamed, link := createUnnamed(root, name, perm); unnamed != nil {
		_, err := io.Copy(unnamed, content)
		if err != nil || link() == nil {
			return errors.Join(err, unnamed.Close())
		}
		defer unnamed.Close()
		content = io.NewSectionReader(unnamed, 0, math.MaxInt64)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
