// Package archive carries a file or a folder over a byte stream, into or out of
// a session. An archive is entries, each followed by its content, and then an
// end: one that is cut short never passes for whole. Whoever unpacks trusts
// nothing in it.
package archive

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// An entry has a manifest's path, which is "" for the file or folder itself.
// The zero entry ends an archive.
type entry struct {
	Path string
	Mode object.Mode
}

// A Writer writes an archive.
type Writer struct {
	buffer  *bufio.Writer
	channel *wire.Channel
}

// NewWriter starts an archive on out.
func NewWriter(out io.Writer) *Writer {
	buffer := bufio.NewWriterSize(out, 64<<10)
	return &Writer{buffer, wire.NewChannel(oneWay{Writer: buffer}, false)}
}

type oneWay struct {
	io.Reader
	io.Writer
}

// Add writes one entry: first that for "", and each folder before what it holds.
func (w *Writer) Add(path string, mode object.Mode, content io.Reader) error {
	if err := wire.Send(w.channel, entry{path, mode}); err != nil || mode == object.Folder {
		return err
	}
	return w.channel.SendStream(func(out io.Writer) error {
		_, err := io.Copy(out, content)
		return err
	})
}

// Close completes the archive.
func (w *Writer) Close() error {
	if err := wire.Send(w.channel, entry{}); err != nil {
		return err
	}
	return w.buffer.Flush()
}

// Pack writes what stands at name, which is followed if it is a symlink.
// Symlinks in a folder stay links; sockets, FIFOs and devices in it are passed over.
func Pack(out io.Writer, name string) error {
	root, err := filepath.EvalSymlinks(name)
	if err == nil {
		root, err = filepath.Abs(root) // the paths in "." would not start with it
	}
	if err != nil {
		return err
	}
	w := NewWriter(out)
	err = filepath.WalkDir(root, func(full string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return w.addFromDisk(strings.TrimPrefix(full[len(root):], "/"), full, found)
	})
	if err != nil {
		return err
	}
	return w.Close()
}

func (w *Writer) addFromDisk(path, full string, found fs.DirEntry) error {
	switch kind := found.Type(); {
	case kind.IsDir() && path == "":
		return w.Add("", object.Folder, nil)
	case kind.IsDir():
		return w.Add(path+"/", object.Folder, nil)
	case kind == fs.ModeSymlink:
		target, err := os.Readlink(full)
		if err != nil {
			return err
		}
		return w.Add(path, object.Symlink, strings.NewReader(target))
	case !kind.IsRegular() && path == "":
		return fmt.Errorf("%q is neither a file nor a folder", full)
	case !kind.IsRegular():
		return nil
	}
	file, err := os.Open(full)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.addFile(path, file)
}

func (w *Writer) addFile(path string, file *os.File) error {
	mode := object.File
	if info, err := file.Stat(); err == nil && info.Mode()&0o100 != 0 {
		mode = object.Executable
	}
	return w.Add(path, mode, file)
}

// errFolder is the error of ReadFile for an archive that holds a folder.
var errFolder = inTheWay("it is a folder")

// inTheWay is the error for a folder where a file was wanted, in words of its own.
type inTheWay string

func (e inTheWay) Error() string { return string(e) }

func (inTheWay) Unwrap() error { return syscall.EISDIR }

// read calls each for every entry, and reads past the content that it leaves.
func read(in io.Reader, each func(e entry, content io.Reader) error) error {
	channel := wire.NewChannel(oneWay{Reader: bufio.NewReaderSize(in, 64<<10)}, false)
	for first := true; ; first = false {
		e, err := wire.Receive[entry](channel, 2*tree.MaxPath)
		if err != nil || e.Mode == 0 && !first {
			return err
		}
		isFolder := e.Mode == object.Folder
		if first != (e.Path == "") || !isFolder && !e.Mode.IsBlob() || first && e.Mode == object.Symlink ||
			!first && (tree.CheckPath(e.Path) != nil || isFolder != strings.HasSuffix(e.Path, "/")) {
			return fmt.Errorf("%w: the entry %.200q is unfit for an archive", wire.ErrProtocol, e.Path)
		}
		var content io.Reader = strings.NewReader("")
		if !isFolder {
			content = channel.ReceiveStream()
		}
		if err = each(e, content); err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		if err != nil {
			return err
		}
	}
}

// ReadFile writes the content of an archive that holds one file.
func ReadFile(in io.Reader, out io.Writer) error {
	return read(in, func(e entry, content io.Reader) error {
		if e.Path != "" || e.Mode == object.Folder {
			return errFolder
		}
		_, err := io.Copy(out, content)
		return err
	})
}
