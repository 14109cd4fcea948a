package tree

import (
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/object"
)

func file(path, content string) Entry {
	return Entry{path, Version{Mode: object.File, ID: object.SHA1.Sum(object.Blob, []byte(content)), Size: int64(len(content))}}
}

func FuzzPatch(f *testing.F) {
	base := Manifest{file("a", "one"), {"b/", Version{Mode: object.Folder}}, file("b/c", "two")}
	f.Add(string(Patch{}.Append(nil)))
	f.Add(string(Patch(base).Append(nil)))
	f.Add(string(Patch{{Path: "a"}, file("z\n\xff", "")}.Append(nil)))
	f.Fuzz(func(t *testing.T, data string) {
		patch, err := ParsePatch(data, 1000)
		if err != nil {
			return
		}
		if again, err := ParsePatch(string(patch.Append(nil)), 1000); err != nil || !slices.Equal(again, patch) {
			t.Fatalf("wrote %v, read %v (%v)", patch, again, err)
		}
		patched := base.Apply(patch)
		if again := base.Apply(PatchOf(Diff(base, patched))); !slices.Equal(again, patched) {
			t.Fatalf("the diff of %v gives %v", patched, again)
		}
	})
}
