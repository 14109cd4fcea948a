package tree

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
)

func folderOf(path string, files int) Item {
	folder := Item{Path: path, Taken: true, Listed: true}
	for i := range files {
		name := fmt.Sprintf("%s%04d", path, i)
		folder.Items = append(folder.Items, Item{Path: name, Taken: true, ID: object.SHA1.Sum(object.Blob, []byte(name))})
	}
	return folder
}

func TestACacheReadsBackWhateverChangedSinceItsBase(t *testing.T) {
	path := t.TempDir() + "/cache"
	var change func(*rapid.T, *Item)
	change = func(t *rapid.T, folder *Item) {
		switch rapid.IntRange(0, 5).Draw(t, "change") {
		case 0:
			*folder = folderOf(folder.Path, rapid.SampledFrom([]int{0, 1, 3, 400}).Draw(t, "files"))
		case 1:
			folder.Stat.Ctime++
		case 2:
			if len(folder.Items) > 0 {
				folder.Items[0].Mark++
			}
		default:
			name := rapid.SampledFrom([]string{"a/", "b/", "c/"}).Draw(t, "folder")
			if folder.Child(name) == nil {
				folder.Items = append(folder.Items, folderOf(folder.Path+name, 2))
				slices.SortFunc(folder.Items, func(a, b Item) int { return strings.Compare(a.Path, b.Path) })
			}
			change(t, folder.Child(name))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		root := new(Item)
		for range 8 {
			change(t, root)
			if err := SaveCache(path, root, time.Time{}); err != nil {
				t.Fatal(err)
			}
			loaded := LoadCache(path)
			if !same(root, loaded) {
				t.Fatalf("saved %v, loaded %v", root, loaded)
			}
			root = loaded
		}
	})
}

func same(a, b *Item) bool {
	return a.Path == b.Path && a.Stat == b.Stat && a.ID == b.ID && a.Mark == b.Mark && a.Taken == b.Taken && a.Listed == b.Listed &&
		slices.EqualFunc(a.Items, b.Items, func(a, b Item) bool { return same(&a, &b) })
}

func TestASmallChangeToACacheWritesLittleAndNeedsBothFiles(t *testing.T) {
	path, root := t.TempDir()+"/cache", &Item{Items: []Item{folderOf("a/", 5000), folderOf("b/", 2)}}
	must(t, SaveCache(path, root, time.Time{}))
	base, err := os.ReadFile(path)
	must(t, err)
	root.Find("b/0001").Mark = 1
	must(t, SaveCache(path, root, time.Time{}))
	if now, _ := os.ReadFile(path); string(now) != string(base) || state.Usage(overlayOf(path)) > 500 {
		t.Error("the base was written again, or the overlay is large")
	}
	root.Find("a/0001").Mark = 1
	must(t, SaveCache(path, root, time.Time{}))
	must(t, os.WriteFile(path, base, 0o600))
	if LoadCache(path).Items != nil {
		t.Error("an overlay was laid on another base")
	}
	must(t, os.Remove(overlayOf(path)))
	if LoadCache(path).Items != nil {
		t.Error("a base was read without its overlay")
	}
}
