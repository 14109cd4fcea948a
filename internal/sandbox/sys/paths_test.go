package sys

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

func TestFollow(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	testbed.Write(t, dir, map[string]string{"a/b/file": ""})
	for name, destination := range map[string]string{"near": "a/b", "far": dir + "/near", "loop": "loop", "broken": "absent"} {
		if err := os.Symlink(destination, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ path, real, links string }{
		{"/a/b/file", "/a/b/file", ""},
		{"/far/file", "/a/b/file", "/far /near"},
		{"/near/..", "/a", "/near"},
		{"/loop", "", ""},
		{"/broken", "", ""},
		{"/a/b/file/below", "", ""},
	} {
		real, links := Follow(dir + c.path)
		var passed []string
		for _, link := range links {
			passed = append(passed, strings.TrimPrefix(link.Path, dir))
		}
		if strings.TrimPrefix(real, dir) != c.real || strings.Join(passed, " ") != c.links {
			t.Errorf("%s: got %q by way of %q, want %q by way of %q", c.path, real, passed, c.real, c.links)
		}
	}
}
