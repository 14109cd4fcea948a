package workspace

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// A Salvage saves what a command has made and no checkout can take, such as
// a file beside the checkout. It writes that to a tar file which comes home with
// the result. What does not fit there stays on the node.
type Salvage struct {
	// Archive is the path of the tar file, which is made when it is first needed.
	// It is "" while the sandbox lives on, and everything stays where it is.
	Archive string
	// Transient says that the workspace ends with the run, as a pod's does. Even
	// whole copies of the checkout then go in the archive.
	Transient bool

	file *os.File
	// size counts the bytes of the archive that are complete.
	size int64
	// named lists the places on the node that a note has named.
	named []string
}

// tarEnd is the size of the two empty blocks that end a tar file.
const tarEnd = 1024

// Close completes the archive, or leaves none if nothing was put in it.
func (k *Salvage) Close() error {
	if k.file == nil {
		return nil
	}
	if k.size == 0 {
		return errors.Join(k.file.Close(), os.Remove(k.Archive))
	}
	return errors.Join(k.file.Truncate(k.size+tarEnd), k.file.Sync(), k.file.Close())
}

// add puts name, with all that it holds, in the archive: whole, or not at all.
func (k *Salvage) add(root *os.Root, name string) (err error) {
	if k.file == nil {
		if k.file, err = os.OpenFile(k.Archive, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return err
		}
	}
	out := io.NewOffsetWriter(k.file, k.size)
	written := func() int64 {
		offset, _ := out.Seek(0, io.SeekCurrent) // which cannot fail
		return offset
	}
	archive := tar.NewWriter(out)
	err = walk(root, name, func(name string, info fs.FileInfo) error {
		const headerRoom = 32 << 10
		if k.size+written()+info.Size()+headerRoom > protocol.MaxAttachmentSize {
			return object.ErrTooLarge
		}
		return writeEntry(archive, root, name, info)
	})
	if err == nil {
		err = archive.Flush()
	}
	if err != nil {
		return errors.Join(err, k.file.Truncate(k.size))
	}
	k.size += written()
	return nil
}

// writeEntry passes over sockets, FIFOs and devices, which hold no bytes.
func writeEntry(archive *tar.Writer, root *os.Root, name string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case info.Mode().Type() == fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case !info.Mode().IsRegular():
		return nil
	}
	file, _, err := object.OpenRegular(root, name)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Size = info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(archive, file, info.Size())
	return err
}

// walk visits name and all that it holds. It follows no symlink, and opens no FIFO.
func walk(root *os.Root, name string, visit func(string, fs.FileInfo) error) error {
	if err := tree.CheckPath(name); err != nil {
		return err
	}
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	if err := visit(name, info); err != nil || !info.IsDir() {
		return err
	}
	entries, err := fs.ReadDir(noBlocking{root}, name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := walk(root, name+"/"+entry.Name(), visit); err != nil {
			return err
		}
	}
	return nil
}
