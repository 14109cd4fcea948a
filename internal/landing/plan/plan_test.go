package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

var versionNames = map[tree.Version]string{}

func version(name string, mode object.Mode, content string) tree.Version {
	v := tree.Version{Mode: mode}
	if mode.IsBlob() {
		v.ID = object.SHA1.Sum(object.Blob, []byte(content))
	}
	versionNames[v] = name
	return v
}

var (
	gone       = version("gone", 0, "")
	dir        = version("dir", object.Folder, "")
	v1, v2, v3 = version("v1", object.File, "1"), version("v2", object.File, "2"), version("v3", object.File, "3")
	x1, x2, x3 = version("x1", object.Executable, "1"), version("x2", object.Executable, "2"), version("x3", object.Executable, "3")
	l1, l2, l3 = version("l1", object.Symlink, "1"), version("l2", object.Symlink, "2"), version("l3", object.Symlink, "3")
)

// describe writes a plan as "path=version …", with "~" for a text merge, or
// as the paths that hold it.
func describe(p Plan) string {
	var words []string
	for _, conflict := range p.Conflicts {
		words = append(words, "held:"+conflict.Path)
	}
	for _, step := range p.Steps {
		if len(p.Conflicts) == 0 {
			words = append(words, fmt.Sprint(step.Path, map[bool]string{false: "=", true: "~"}[step.Merge], versionNames[step.To]))
		}
	}
	return strings.Join(words, " ")
}

func TestPromise4PlanOfOnePath(t *testing.T) {
	for _, c := range []struct {
		name                  string
		sent, returned, now   tree.Version
		hold, markers, theirs string
	}{
		{"edited there", v1, v2, v1, "f=v2", "f=v2", "f=v2"},
		{"added there", gone, v2, gone, "f=v2", "f=v2", "f=v2"},
		{"deleted there", v1, gone, v1, "f=gone", "f=gone", "f=gone"},
		{"made a link there", v1, l1, v1, "f=l1", "f=l1", "f=l1"},
		{"only flags differ", v1, v1, v3, "", "", ""},
		{"the same edit", v1, v2, v2, "", "", ""},
		{"the same addition", gone, v2, v2, "", "", ""},
		{"deleted on both sides", v1, gone, gone, "", "", ""},
		{"different edits", v1, v2, v3, "f~v2", "f~v2", "f~v2"},
		{"different edits, mode here", v1, v2, x3, "f~x2", "f~x2", "f~x2"},
		{"mode there, bytes here", v1, x1, v3, "f=x3", "f=x3", "f=x3"},
		{"bytes there, mode here", v1, v2, x1, "f=x2", "f=x2", "f=x2"},
		{"the same bytes, mode there", v1, x2, v2, "f=x2", "f=x2", "f=x2"},
		{"the same bytes, mode here", v1, v2, x2, "", "", ""},
		{"different additions", gone, v2, v3, "held:f", "f~v2", "f=v2"},
		{"added with different modes", gone, v2, x2, "held:f", "held:f", "f=v2"},
		{"deleted there, edited here", v1, gone, v3, "held:f", "held:f", "f=gone"},
		{"deleted there, mode here", v1, gone, x1, "held:f", "held:f", "f=gone"},
		{"edited there, deleted here", v1, v2, gone, "held:f", "held:f", "f=v2"},
		{"edited there, a link here", v1, v2, l3, "held:f", "held:f", "f=v2"},
		{"a link moved both ways", l1, l2, l3, "held:f", "held:f", "f=l2"},
		{"deleted there, a folder here", v1, gone, dir, "", "", ""},
	} {
		changes := []tree.Change{{Path: "f", Old: c.sent, New: c.returned}}
		for resolve, want := range map[Resolve]string{Hold: c.hold, Markers: c.markers, Theirs: c.theirs} {
			if got := describe(Make(changes, Disk{"f": {Version: c.now}}, resolve, Words{"the run", "here"})); got != want {
				t.Errorf("%s, resolve %d: got %q, want %q", c.name, resolve, got, want)
			}
		}
	}
}

func TestPromise4PlanOfFolders(t *testing.T) {
	add := func(path string, v tree.Version) tree.Change { return tree.Change{Path: path, New: v} }
	remove := func(path string, v tree.Version) tree.Change { return tree.Change{Path: path, Old: v} }
	is := func(v tree.Version) Found { return Found{Version: v} }
	holding := func(names ...string) Found { return Found{Version: dir, Listed: true, Children: names} }
	type changes = []tree.Change
	toFile := changes{add("a", v2), remove("a/", dir), remove("a/x", v1)}
	toFolder := changes{remove("a", v1), add("a/", dir), add("a/x", v2)}
	for _, c := range []struct {
		name         string
		changes      changes
		disk         Disk
		hold, theirs string
	}{
		{"a folder is removed", toFile[1:], Disk{"a": holding("x"), "a/x": is(v1)}, "a/=gone a/x=gone", "a/=gone a/x=gone"},
		{"a removed folder holds more", toFile[1:], Disk{"a": holding("x", "mine"), "a/x": is(v1)}, "a/x=gone", "a/x=gone"},
		{"folder to file", toFile, Disk{"a": holding("x"), "a/x": is(v1)}, "a=v2 a/=gone a/x=gone", "a=v2 a/=gone a/x=gone"},
		{"folder to file, over the user's file", toFile, Disk{"a": holding("x", "mine"), "a/x": is(v1)}, "held:a", "held:a"},
		{"folder to file, folders unlisted", changes{add("a", v2), remove("a/b/x", v1)},
			Disk{"a": holding("b"), "a/b": holding("x"), "a/b/x": is(v1)},
			"a=v2 a/=gone a/b/=gone a/b/x=gone", "a=v2 a/=gone a/b/=gone a/b/x=gone"},
		{"file to folder", toFolder, Disk{"a": is(v1)}, "a=gone a/=dir a/x=v2", "a=gone a/=dir a/x=v2"},
		{"file to folder, edited here", toFolder, Disk{"a": is(v3)}, "held:a held:a/ held:a/x", "a=gone a/=dir a/x=v2"},
		{"a new folder meets the user's file", toFolder[1:], Disk{"a": is(v3)}, "held:a/ held:a/x", "a=gone a/=dir a/x=v2"},
		{"added in a folder deleted here", changes{add("a/b/x", v2)}, Disk{}, "a/=dir a/b/=dir a/b/x=v2", "a/=dir a/b/=dir a/b/x=v2"},
		{"added below a symlink", toFolder[2:], Disk{"a": is(l1)}, "held:a/x", "held:a/x"},
		{"added at an obstacle", changes{add("a", v2)}, Disk{"a": {Obstacle: "a FIFO"}}, "held:a", "held:a"},
		{"new twins", changes{add("A", v1), add("a", v2)}, Disk{"A": {Alias: "a"}, "a": {Alias: "a"}}, "held:a", "held:a"},
		{"new twin folders", changes{add("A/x", v1), add("a/y", v2)}, Disk{"A": {Alias: "a"}, "a": {Alias: "a"}}, "held:a/y", "held:a/y"},
		{"twins that are told apart", changes{add("A", v1), add("a", v2)}, Disk{}, "A=v1 a=v2", "A=v1 a=v2"},
		{"a twin of the user's file", changes{add("A", v1)}, Disk{"A": {Twin: "a"}}, "held:A", "held:A"},
		{"a rename by case", changes{add("A", v1), remove("a", v1)}, Disk{"A": {Twin: "a"}, "a": is(v1)}, "A=v1 a=gone", "A=v1 a=gone"},
		{"a file and its child", changes{add("a", v1), add("a/x", v2)}, Disk{}, "held:a/x", "held:a/x"},
	} {
		for resolve, want := range map[Resolve]string{Hold: c.hold, Theirs: c.theirs} {
			if got := describe(Make(c.changes, c.disk, resolve, Words{"the run", "here"})); got != want {
				t.Errorf("%s, resolve %d: got %q, want %q", c.name, resolve, got, want)
			}
		}
	}
}
