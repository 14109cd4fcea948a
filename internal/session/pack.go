package session

import (
	"strings"

	"github.com/ferry/ferry/internal/archive"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/tree"
)

// packSnapshot adds the file or folder at name in a snapshot to an archive. The name "" is the whole snapshot.
func packSnapshot(w *archive.Writer, snapshot *source.Snapshot, name string) error {
	if file := snapshot.Manifest.Find(name); name != "" && file.Mode.IsBlob() {
		return packEntry(w, snapshot, "", file)
	}
	if err := w.Add("", object.Folder, nil); err != nil {
		return err
	}
	folder := strings.TrimPrefix(name+"/", "/")
	for _, e := range snapshot.Manifest {
		if inFolder, isInside := strings.CutPrefix(e.Path, folder); isInside && inFolder != "" {
			if err := packEntry(w, snapshot, inFolder, e.Version); err != nil {
				return err
			}
		}
	}
	return nil
}

func packEntry(w *archive.Writer, snapshot *source.Snapshot, name string, version tree.Version) error {
	if !version.Mode.IsBlob() {
		return w.Add(name, version.Mode, nil)
	}
	content, err := snapshot.Open(version.ID)
	if err != nil {
		return err
	}
	defer content.Close()
	return w.Add(name, version.Mode, content)
}
