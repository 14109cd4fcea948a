package paths

import (
	"errors"
	"os"
	"testing"
)

func TestHolds(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a", "/a/b"}: true, {"/", "/a"}: true, {"/a", "/ab"}: false, {"/a/b", "/a"}: false,
	} {
		if Holds(pair[0], pair[1]) != want {
			t.Errorf("Holds(%q) is not %v", pair, want)
		}
	}
}

func TestBelow(t *testing.T) {
	for _, c := range []struct {
		root, path, want string
		inside           bool
	}{
		{"/a", "/a/b/", "b/", true}, {"/", "/a", "a", true}, {"/a", "/a/", "", true}, {"/a", "/a", "", false}, {"/a", "/ab", "", false},
	} {
		if got, inside := Below(c.root, c.path); got != c.want || inside != c.inside {
			t.Errorf("Below(%q, %q) is %q, %v", c.root, c.path, got, inside)
		}
	}
}

func TestOnlyALinkInsideTheRootCounts(t *testing.T) {
	base := Resolve(t.TempDir())
	root := base + "/root"
	err := errors.Join(os.MkdirAll(root+"/real", 0o755),
		os.Symlink("real", root+"/link"), os.Symlink("root", base+"/alias"), os.Symlink("..", root+"/out"))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"/root/real/new": "", "/root/link/new": "real/new", "/alias/real": "", "/alias/link": "real", "/root/out/elsewhere": "",
	} {
		if got := LinkedWithin(root, base+path); got != want {
			t.Errorf("%s leads to %q, want %q", path, got, want)
		}
	}
}
