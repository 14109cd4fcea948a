package tree

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// allButSkipped takes every item whose name is not "skipped".
type allButSkipped struct{}

func (s allButSkipped) Select(folder *Item) (Selector, error) {
	for i := range folder.Items {
		folder.Items[i].Taken = Base(folder.Items[i].Path) != "skipped"
	}
	return s, nil
}

func newDir(t *testing.T, files map[string]string) *Dir {
	d, err := OpenDir(t.TempDir())
	must(t, err)
	t.Cleanup(d.Close)
	testbed.Write(t, d.Path, files)
	return d
}

// scan brings root up to date, and returns all its paths and those it had to hash.
func scan(t *testing.T, d *Dir, root *Item) (paths, hashed string) {
	t.Helper()
	must(t, d.Scan(t.Context(), root, allButSkipped{}, ScanOptions{}))
	for item := range root.All() {
		if paths += item.Path + " "; item.ID.IsZero() && item.Stat.GitMode().IsBlob() {
			content, err := d.Open(item.Path)
			must(t, err)
			item.ID, err = content.Sum(object.SHA1)
			content.Close()
			must(t, err)
			hashed += item.Path + " "
		}
	}
	return paths, hashed
}

func TestScanListsInOrderAndFollowsNoLink(t *testing.T) {
	d, root := newDir(t, map[string]string{"a/b": "", "a.b": "", "a0": "", "skipped/file": ""}), new(Item)
	must(t, errors.Join(os.Symlink("a", d.Join("link")), unix.Mkfifo(d.Join("pipe"), 0o600), os.Chmod(d.Join("a0"), 0o700)))
	if paths, _ := scan(t, d, root); paths != "a.b a/ a/b a0 link pipe " {
		t.Errorf("listed %s", paths)
	}
	link := file("link", "a").Version
	link.Mode = object.Symlink
	if root.Find("link").Version() != link || root.Find("a0").Version().Mode != object.Executable || root.Find("pipe").Version().Exists() {
		t.Errorf("scanned %+v", root)
	}
	if _, err := d.Open("pipe"); err == nil {
		t.Error("a FIFO was opened")
	}
}

// reload passes root through a cache file, as of a scan that began at started.
func reload(t *testing.T, root *Item, started time.Time) *Item {
	path := t.TempDir() + "/cache"
	must(t, SaveCache(path, root, started))
	return LoadCache(path)
}

func TestACachedScanHashesOnlyWhatChanged(t *testing.T) {
	d, root := newDir(t, map[string]string{"same": "1", "dir/edited": "1", "gone": "1", "type": "1"}), new(Item)
	for _, folder := range []string{"", "dir"} {
		must(t, os.Chtimes(d.Join(folder), time.Time{}, time.Unix(1, 0))) // so that a change shows on a coarse clock
	}
	scan(t, d, root)
	root = reload(t, root, time.Now().Add(time.Hour))
	must(t, errors.Join(os.Remove(d.Join("gone")), os.Remove(d.Join("type"))))
	testbed.Write(t, d.Path, map[string]string{"dir/edited": "22", "dir/new": "", "type/in": ""})
	paths, hashed := scan(t, d, root)
	if paths != "dir/ dir/edited dir/new same type/ type/in " || hashed != "dir/edited dir/new type/in " {
		t.Errorf("listed %s; hashed %s", paths, hashed)
	}
}

func TestAStatusAsRecentAsTheScanIsNotBelieved(t *testing.T) {
	started := time.Now()
	d, root := newDir(t, map[string]string{"dir/racy": "1"}), new(Item)
	scan(t, d, root)
	// The folder is made to look as if a file had come within the same tick as the scan.
	folder := root.Find("dir/")
	known := folder.Items
	folder.Items = nil
	if paths, _ := scan(t, d, reload(t, root, started)); paths != "dir/ dir/racy " {
		t.Errorf("listed %s", paths)
	}
	folder.Items = known
	if _, hashed := scan(t, d, reload(t, root, started)); hashed != "dir/racy " {
		t.Errorf("hashed %q", hashed)
	}
}

func TestADamagedCacheIsEmpty(t *testing.T) {
	d, root, path := newDir(t, map[string]string{"file": ""}), new(Item), t.TempDir()+"/cache"
	scan(t, d, root)
	must(t, errors.Join(SaveCache(path, root, time.Time{}), os.Truncate(path, 30)))
	if got := LoadCache(path); got.Listed || got.Items != nil {
		t.Errorf("loaded %+v", got)
	}
}

// edit returns m with a few random files changed, added or removed.
func edit(random *rand.Rand, m Manifest, count int) Manifest {
	byPath := map[string]Entry{}
	for _, e := range m {
		byPath[e.Path] = e
	}
	for range count {
		path := fmt.Sprint(random.IntN(200))
		if byPath[path] = file(path, fmt.Sprint(random.Int())); random.IntN(4) == 0 {
			delete(byPath, path)
		}
	}
	m = slices.Collect(maps.Values(byPath))
	m.Sort()
	return m
}

func TestAPatchTurnsOneManifestIntoAnother(t *testing.T) {
	random, from := rand.New(rand.NewPCG(1, 2)), Manifest(nil)
	for range 200 {
		to, before := edit(random, from, random.IntN(30)), slices.Clone(from)
		patch, err := ParsePatch(string(PatchOf(Diff(from, to)).Append(nil)), 30)
		must(t, err)
		got := from.Apply(patch)
		if !slices.Equal(got, to) || !slices.Equal(from, before) || (from.Key() == to.Key()) != (len(patch) == 0) {
			t.Fatalf("%v with %v gives %v, want %v", from, patch, got, to)
		}
		cursor := to.Cursor("")
		for _, e := range from {
			if got := cursor.Find(e.Path); got != to.Find(e.Path) {
				t.Fatalf("a cursor finds %v at %s", got, e.Path)
			}
		}
		from = to
	}
}

func TestAManifestStoreKeepsPatchesAndTheirAnchors(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(3, 4)), t.TempDir()
	store, err := OpenManifestStore(dir)
	must(t, err)
	m := edit(random, nil, 400)
	first := m.Key()
	must(t, store.Put(first, m, Key{}))
	for range 3 {
		near := m.Key()
		m = edit(random, m, 3)
		must(t, store.Put(m.Key(), m, near))
	}
	if whole, patch := state.Usage(store.path(first)), state.Usage(store.path(m.Key())); patch >= whole {
		t.Errorf("a small change takes %d bytes, and the whole %d", patch, whole)
	}
	visited := map[Entry]bool{}
	must(t, store.Prune([]Key{m.Key()}, func(e Entry) { visited[e] = true }))
	store, _ = OpenManifestStore(dir)
	got, err := store.Get(m.Key())
	if err != nil || !slices.Equal(got, m) || len(state.Names(dir)) != 2 ||
		slices.ContainsFunc(m, func(e Entry) bool { return !visited[e] }) {
		t.Errorf("after pruning, the store holds %v (%v)", state.Names(dir), err)
	}
}

func TestPatchesOnAManifestStoreAddUp(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(5, 6)), t.TempDir()
	store, err := OpenManifestStore(dir)
	must(t, err)
	kept := []Manifest{nil, edit(random, nil, 400)}
	for range 80 {
		near, m := kept[len(kept)-2+random.IntN(2)], edit(random, kept[len(kept)-1-random.IntN(min(3, len(kept)-1))], 2)
		must(t, store.Put(m.Key(), m, near.Key()))
		kept = append(kept, m)
	}
	store, _ = OpenManifestStore(dir)
	for i, want := range kept[2:] {
		if got, err := store.Get(want.Key()); err != nil || !slices.Equal(got, want) {
			t.Errorf("manifest %d came back as another (%v)", i, err)
		}
	}
}

func TestAnAnchorStaysWholeWhenASlowerWriterHasItAsAPatch(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(7, 8)), t.TempDir()
	first := edit(random, nil, 400)
	second := edit(random, first, 2)
	third := edit(random, second, 2)
	quick, slow := &ManifestStore{dir: dir}, &ManifestStore{dir: dir}
	must(t, quick.Put(first.Key(), first, Key{}))
	patch, err := quick.Diff(first.Key(), second.Key(), second)
	must(t, err)
	// The quick writer acts while the slow one reads its base.
	slow.files.values = map[Key]func() (manifestFile, error){first.Key(): func() (manifestFile, error) {
		must(t, quick.Put(second.Key(), second, Key{}))
		must(t, quick.Put(third.Key(), third, second.Key()))
		return quick.read(first.Key())
	}}
	must(t, slow.PutPatched(second.Key(), second, first.Key(), patch))
	if got, err := (&ManifestStore{dir: dir}).Get(third.Key()); err != nil || !slices.Equal(got, third) {
		t.Errorf("%d of %d entries came back (%v)", len(got), len(third), err)
	}
}

func TestCheckPath(t *testing.T) {
	for _, path := range []string{"", "/", "/a", "a//b", "a//", ".", "a/./b", "../a", "a/../", "a\x00", strings.Repeat("a", MaxPath+1)} {
		if CheckPath(path) == nil {
			t.Errorf("%.20q passes", path)
		}
	}
	for _, path := range []string{"a", "a/", "...", "-a/ \n\xff"} {
		must(t, CheckPath(path))
	}
}
