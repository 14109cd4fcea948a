//go:build linux

package layout

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/testbed"
)

func TestWhatStaysReadOnlyInAWritableMount(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"a plain folder": {map[string]string{"file": ""}, nil},
		"a checkout":     {map[string]string{".git/config": "", ".codex/config.toml": ""}, []string{"ro /.codex", "ro /.git"}},
		"a .git file that leads deeper": {
			map[string]string{".git": "gitdir: deep/store\n", "deep/store/HEAD": ""},
			[]string{"ro /.git", "rw /deep", "ro /deep/store"},
		},
		"a submodule": {
			map[string]string{
				".gitmodules": "[submodule \"m\"]\n\tpath = lib/m\n", ".git/modules/m/HEAD": "",
				"lib/m/.git": "gitdir: ../../.git/modules/m",
			},
			[]string{"ro /.git", "rw /lib", "rw /lib/m", "ro /lib/m/.git"},
		},
		"a submodule that names the checkout itself": {map[string]string{".gitmodules": "path = .\n"}, nil},
	} {
		dir := paths.Resolve(t.TempDir())
		testbed.Write(t, dir, c.files)
		var got []string
		for _, bind := range (Planner{}).protect(sandbox.Bind{Source: dir, Writable: true}) {
			got = append(got, map[bool]string{false: "ro ", true: "rw "}[bind.Writable]+bind.Target)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhichFoldersCanBeMounted(t *testing.T) {
	home := paths.Resolve(t.TempDir())
	t.Setenv("HOME", home)
	testbed.Write(t, home, map[string]string{"data/file": "", "local/state/node/file": ""})
	if err := errors.Join(os.Symlink("data", home+"/alias"), os.Symlink("local/state", home+"/sly")); err != nil {
		t.Fatal(err)
	}
	const refused = ""
	for given, want := range map[string]string{
		home + "/data":       home + "/data",
		"~/alias":            home + "/data",
		"~/missing":          refused,
		"~/data/file":        refused,
		"~/local":            refused,
		"~/local/state/node": refused,
		"~/sly":              refused,
	} {
		if got, err := (Planner{StateDir: home + "/local/state"}).findMount(given); got != want || (err != nil) != (want == refused) {
			t.Errorf("%s: got %q (%v), want %q", given, got, err, want)
		}
	}
}
