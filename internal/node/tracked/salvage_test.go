//go:build linux

package tracked

import (
	"archive/tar"
	"bytes"
	"testing"

	"github.com/ferry/ferry/internal/state"
)

func TestAnArchiveWritesNothingOutsideItsFolder(t *testing.T) {
	top := tar.Header{Name: "tree/", Typeflag: tar.TypeDir}
	for name, entries := range map[string][]tar.Header{
		"a tree that is a symlink": {{Name: "tree", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "tree/out"}},
		"a name that climbs":       {top, {Name: "tree/../out"}},
		"a name below a symlink":   {top, {Name: "tree/up", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "tree/up/out"}},
		"a hard link":              {top, {Name: "tree/in", Typeflag: tar.TypeLink, Linkname: "tree/../../etc/hostname"}},
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, entry := range entries {
			if err := w.WriteHeader(&entry); err != nil {
				t.Fatal(err)
			}
		}
		dir := t.TempDir()
		if err := Unpack(&archive, dir); err == nil || state.Exists(dir+"/../out") {
			t.Errorf("%s is taken: %v", name, err)
		}
	}
}
