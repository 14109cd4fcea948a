package tree

import (
	"errors"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// swapping replaces the folder "a/" by a symlink once the scan has listed it.
type swapping struct {
	allButSkipped
	swap func()
}

func (s swapping) Select(folder *Item) (Selector, error) {
	if folder.Path == "a/" {
		s.swap()
	}
	_, err := s.allButSkipped.Select(folder)
	return s, err
}

func TestAGuardedDirFollowsNoSymlink(t *testing.T) {
	outside, inside := newDir(t, map[string]string{"b/file": "outside"}), newDir(t, map[string]string{"a/b/file": "inside"})
	must(t, errors.Join(os.Symlink("target", outside.Join("b/link")), os.Symlink(inside.Path, outside.Join("door"))))
	if _, err := OpenGuarded(outside.Join("door")); err == nil {
		t.Error("a symlink was opened as the root")
	}
	d, err := OpenGuarded(inside.Path)
	must(t, err)
	defer d.Close()
	root := new(Item)
	must(t, d.Scan(t.Context(), root, swapping{swap: func() {
		_, _ = os.Rename(d.Join("a"), d.Join("moved")), os.Symlink(outside.Path, d.Join("a"))
	}}, ScanOptions{Unlock: true}))
	if root.Find("a/b/link") != nil {
		t.Error("the scan went through the symlink")
	}
	_, fileErr := d.Open("a/b/file")
	_, linkErr := d.Open("a/b/link")
	_, subErr := d.Sub("a/b/")
	_, stepErr := openStepwise(d.fd, "a/b/file", 0)
	for name, err := range map[string]error{
		"Open": fileErr, "Open of a link": linkErr, "Sub": subErr, "the fallback": stepErr, "Chmod": d.Chmod("a/b/", 0o777),
		"Chmod of the link": d.Chmod("a", 0o777),
	} {
		if err == nil {
			t.Errorf("%s went through the symlink", name)
		}
	}
	for path, want := range map[string]string{"moved/b/file": "inside", "a": outside.Path} {
		content, err := d.Open(path)
		must(t, err)
		if got, _ := io.ReadAll(content); string(got) != want {
			t.Errorf("%s holds %q", path, got)
		}
		content.Close()
	}
	fd, err := openStepwise(d.fd, "moved/b/file", 0)
	must(t, errors.Join(err, unix.Close(fd), d.Chmod("moved/b/", 0o755)))
}
