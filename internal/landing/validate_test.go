package landing

import (
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

func TestPromise4CheckPath(t *testing.T) {
	for _, path := range []string{
		"", "/etc/passwd", "../x", "a/../b", "a//b", "a/./b", "a\x00", ".git", ".git/", ".git/hooks/x", ".GIT/x", "sub/.git",
		".g\u200cit/config", "\ufeff.GiT", "GIT~1/x", ".git./x", ".git . ", ".git::$INDEX_ALLOCATION/x", `a\.git\config`,
	} {
		if CheckPath(path) == nil {
			t.Errorf("%q was accepted", path)
		}
	}
	for _, path := range []string{".gitignore", ".github/x", "a.git/", "git", "git~2x", `a\b`, "a:b", "\xff\n", "..."} {
		if err := CheckPath(path); err != nil {
			t.Errorf("%q: %v", path, err)
		}
	}
}

func TestPromise4Validate(t *testing.T) {
	id := object.SHA1.Sum(object.Blob, []byte("x"))
	file, link := tree.Version{Mode: object.File, ID: id, Size: 1}, tree.Version{Mode: object.Symlink, ID: id, Size: 1}
	folder := tree.Version{Mode: object.Folder}
	for name, changes := range map[string][]tree.Change{
		"out of order":         {{Path: "b", New: file}, {Path: "a", New: file}},
		"twice":                {{Path: "a", New: file}, {Path: "a", New: file}},
		"in .git":              {{Path: ".git/config", Old: file}},
		"a gitlink":            {{Path: "a", New: tree.Version{Mode: object.Gitlink, ID: id}}},
		"setuid":               {{Path: "a", New: tree.Version{Mode: 0o104755, ID: id}}},
		"no id":                {{Path: "a", New: tree.Version{Mode: object.File}}},
		"a huge link":          {{Path: "a", New: tree.Version{Mode: object.Symlink, ID: id, Size: 1 << 30}}},
		"a file with a slash":  {{Path: "a/", New: file}},
		"a folder without one": {{Path: "a", New: folder}},
		"nothing":              {{Path: "a"}},
		"file and folder":      {{Path: "a", New: file}, {Path: "a/", New: folder}},
		"below a symlink":      {{Path: "a", New: link}, {Path: "a-b", New: file}, {Path: "a/b/passwd", New: file}},
		"in a removed folder":  {{Path: "a/", Old: folder}, {Path: "a/x", New: file}},
	} {
		s := newScene(t, t.TempDir(), nil, nil, nil)
		s.Changes, s.Blobs = changes, memoryBlobs{id: "x"}
		if _, err := s.try(apply, nil); err == nil || Validate(changes) == nil {
			t.Errorf("%s: accepted", name)
		}
		s.expect(name, nil)
	}
}

func TestPromise4EscapingLinks(t *testing.T) {
	here := layout{"out": "-> /etc", "d/up": "-> ..", "d/f": "f"}
	for _, c := range []struct {
		name  string
		there layout
		want  []string
	}{
		{"inside", layout{"a": "-> d/f", "d/b": "-> ../a", "c": "-> missing/../d", "e": "-> d/up/d"}, nil},
		{"a loop", layout{"a": "-> b", "b": "-> a"}, nil},
		{"absolute", layout{"a": "-> /etc"}, []string{"a"}},
		{"by dots", layout{"a": "-> ..", "d/b": "-> ../../x", "c": "-> missing/../.."}, []string{"a", "c", "d/b"}},
		{"into .git", layout{"a": "-> .git/hooks", "b": "-> d/.GIT"}, []string{"a", "b"}},
		{"by a new link", layout{"a": "-> .", "b": "-> a/.."}, []string{"b"}},
		{"by a new link in another case", layout{"a": "-> .", "b": "-> A/.."}, []string{"b"}},
		{"by a link on disk", layout{"a": "-> out/passwd", "b": "-> d/up/.."}, []string{"a", "b"}},
		{"by a link that is replaced", layout{"out": gone, "out/x": "x", "a": "-> out/x"}, nil},
	} {
		s := newScene(t, t.TempDir(), here, here.with(c.there), here)
		if got, err := EscapingLinks(s.root, s.Changes, s.Blobs); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}
