package compose

import (
	"archive/tar"
	"io"
	"path"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// Copy writes what trees have at the Source of a protocol.WorkspacePath to archive, under name.
func Copy(trees []Tree, archive *tar.Writer, source, name string) error {
	found := (&files{trees: trees}).at(path.Join(protocol.WorkspaceDir, source))
	if err := copyEntry(archive, found.from.Objects, found.Version, name); err != nil || found.Mode.IsBlob() {
		return err
	}
	for _, e := range found.contents() {
		if err := copyEntry(archive, found.from.Objects, e.Version, path.Join(name, strings.TrimPrefix(e.Path, found.inTree))); err != nil {
			return err
		}
	}
	return nil
}

func copyEntry(archive *tar.Writer, objects object.Source, version tree.Version, name string) error {
	if !version.Mode.IsBlob() {
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755})
	}
	if version.Mode == object.Symlink {
		_, target, err := object.ReadAll(objects, version.ID, maxFileSize)
		if err != nil {
			return err
		}
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: string(target)})
	}
	content, err := objects.Open(version.ID)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: int64(version.Mode & 0o777), Size: content.Size}); err != nil {
		return err
	}
	_, err = io.Copy(archive, content)
	return err
}
