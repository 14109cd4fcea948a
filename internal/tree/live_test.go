package tree

import (
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/object"
)

func TestFitting(t *testing.T) {
	version := func(path string) Version {
		if strings.HasSuffix(path, "/") {
			return Version{Mode: object.Folder}
		}
		return Version{Mode: object.File}
	}
	var m Manifest
	for path := range strings.FieldsSeq("d/ d/a d/b f") {
		m = append(m, Entry{path, version(path)})
	}
	for _, c := range []struct{ name, changes, want string }{
		{"a folder goes with all that it holds", "-d/ -d/a -d/b", "-d/ -d/a -d/b"},
		{"a folder stays for a file that does", "-d/ -d/a", "-d/a"},
		{"a new file needs its folder", "+n/a", ""},
		{"a new folder may bring files", "+n/ +n/a", "+n/ +n/a"},
		{"a folder takes the name of a file that goes", "-f +f/ +f/a", "-f +f/ +f/a"},
		{"but not of one that stays", "+f/ +f/a", ""},
		{"a file does not take the name of a folder that stays", "+d -d/ -d/a", "-d/a"},
	} {
		var changes []Change
		for word := range strings.FieldsSeq(c.changes) {
			change := Change{Path: word[1:], Old: m.Find(word[1:])}
			if word[0] == '+' {
				change.New = version(change.Path)
			}
			changes = append(changes, change)
		}
		var got []string
		for _, change := range m.Fitting(changes) {
			got = append(got, map[bool]string{true: "+", false: "-"}[change.New.Exists()]+change.Path)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
