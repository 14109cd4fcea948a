//go:build linux

package lending

import (
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

func newTestView() *view {
	return &view{
		home: "/home/me", homes: []string{"/home/me", "/opt/me"}, hidden: []string{"/home/me/app", "/opt/state"},
		shown: []string{"/opt", "/usr", "/home/me/bin"},
	}
}

func TestPromise5WhatIsShownAndWhatMayBeLent(t *testing.T) {
	for _, c := range []struct {
		path           string
		shown, mayLend bool
	}{
		{"/usr/bin", true, true},
		{"/home/me/bin/tool", true, true},
		{"/home/me/.cargo/bin", false, true},
		{"/tmp/tools", false, true},
		{"/optional", false, true},
		{"/opt/me/.ssh", false, true},
		{"/opt/me", false, false},
		{"/opt/state/runs", false, false},
		{"/home/me/app/bin", false, false},
		{"/home/me", false, false},
		{"/home", false, false},
		{"/", false, false},
		{"/tmp", false, false},
		{"/var", false, false},
		{"/run/user", false, false},
		{"/workspace/x", false, false},
		{"/.ferry/x", false, false},
	} {
		if v := newTestView(); v.shows(c.path) != c.shown || v.mayLend(c.path) != c.mayLend {
			t.Errorf("%s is shown: %v, and may be lent: %v", c.path, v.shows(c.path), v.mayLend(c.path))
		}
	}
}

func TestPromise5TheMountsOfAView(t *testing.T) {
	names := map[control.MountKind]string{
		control.ReadOnly: "lend", control.Writable: "own", control.Mask: "mask", control.Symlink: "link", control.Alias: "alias",
	}
	v := newTestView()
	v.shown = append(v.shown, "/usr/local")
	v.links = []sys.Link{{Path: "/bin", Destination: "usr/bin"}, {Path: "/usr/lib64", Destination: "lib"}}
	var got []string
	for _, m := range v.mounts([]control.Mount{
		{Kind: control.Writable, Source: "/state/home", Target: "/home/me"},
		{Kind: control.Alias, Source: "/workspace/a", Target: "/home/me/app"},
		{Kind: control.Alias, Source: "/workspace/b", Target: "/opt/app"},
	}) {
		got = append(got, names[m.Kind]+" "+m.Target)
	}
	want := []string{
		"link /bin", "own /home/me", "link /home/me/app", "lend /home/me/bin",
		"lend /opt", "mask /opt/me", "mask /opt/state", "lend /usr", "alias /opt/app",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
