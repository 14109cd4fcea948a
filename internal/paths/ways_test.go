package paths

import (
	"errors"
	"os"
	"slices"
	"testing"
)

func TestAWayHasEachLinkAndItsEnd(t *testing.T) {
	base := Resolve(t.TempDir())
	err := errors.Join(os.MkdirAll(base+"/deep/real", 0o755), os.Symlink("deep/real", base+"/folder"),
		os.Symlink(base+"/folder/../absent", base+"/chain"), os.Symlink("loop/x", base+"/loop"))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string][]string{
		"folder/new": {"deep", "deep/real", "deep/real/new", "folder"},
		"chain":      {"chain", "deep", "deep/absent", "deep/real", "folder"},
		"loop":       {"loop", "loop/x"},
	} {
		var got []string
		for _, place := range Ways([]string{base + "/" + path, "relative"}) {
			if name, isBelow := Below(base, place); isBelow {
				got = append(got, name)
			}
		}
		if slices.Sort(got); !slices.Equal(slices.Compact(got), want) {
			t.Errorf("the way to %s is %q, want %q", path, got, want)
		}
	}
}
