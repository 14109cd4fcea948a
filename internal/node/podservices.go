//go:build linux

package node

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// receiveServiceFiles fills the volume that a pod's services mount parts of, and tells home how that went.
func receiveServiceFiles(home *wire.Channel) error {
	stream := home.ReceiveStream()
	var done protocol.Furnished
	if err := unpack(tar.NewReader(stream), protocol.PodServicesDir); err != nil {
		done.Fault = err.Error()
	}
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return err
	}
	return wire.Send(home, done)
}

func unpack(archive *tar.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = unpackEntry(root, header, archive)
		}
		if err != nil {
			return err
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(header.Name), 0o755); err != nil {
		return err
	}
	mode := fs.FileMode(header.Mode).Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		return errors.Join(root.MkdirAll(header.Name, mode), root.Chmod(header.Name, mode))
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
