package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/testbed"
)

func TestAnArchiveThatIsCutShortIsAnErrorAndLeavesWholeFiles(t *testing.T) {
	from := t.TempDir()
	testbed.Write(t, from, map[string]string{"folder/file": "the new content"})
	var whole bytes.Buffer
	if err := Pack(&whole, from); err != nil {
		t.Fatal(err)
	}
	for size := range whole.Len() + 1 {
		to := t.TempDir()
		testbed.Write(t, to, map[string]string{"folder/file": "old"})
		err := Unpack(bytes.NewReader(whole.Bytes()[:size]), to, nil)
		content, _ := os.ReadFile(to + "/folder/file")
		names, _ := filepath.Glob(to + "/folder/*")
		newOrUntouched := string(content) == "the new content" || err != nil && string(content) == "old"
		if (err == nil) != (size == whole.Len()) || len(names) != 1 || !newOrUntouched {
			t.Fatalf("cut at %d of %d: %v, %v, %q", size, whole.Len(), err, names, content)
		}
	}
}

func TestAnArchiveWritesOnlyInItsTarget(t *testing.T) {
	folder := entry{"", object.Folder}
	for name, entries := range map[string][]entry{
		"a path that climbs":         {folder, {"../outside/file", object.File}},
		"an absolute path":           {folder, {"/outside/file", object.File}},
		"a file under a link":        {folder, {"link", object.Symlink}, {"link/file", object.File}},
		"a folder over a link":       {folder, {"link", object.Symlink}, {"link/", object.Folder}, {"link/file", object.File}},
		"a sibling of a single file": {{"", object.File}, {"outside/file", object.File}},
		"a link as the target":       {{"", object.Symlink}, folder, {"file", object.File}},
	} {
		dir := t.TempDir()
		if err := os.Mkdir(dir+"/outside", 0o755); err != nil {
			t.Fatal(err)
		}
		var archive bytes.Buffer
		w := NewWriter(&archive)
		for _, e := range entries {
			_ = w.Add(e.Path, e.Mode, strings.NewReader(dir+"/outside"))
		}
		_ = w.Close()
		_ = Unpack(&archive, dir+"/target", nil)
		if written, _ := os.ReadDir(dir + "/outside"); len(written) > 0 {
			t.Errorf("%s was written outside", name)
		}
	}
}
