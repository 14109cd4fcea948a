package object

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// A repo is a real repository.
type repo struct {
	*testing.T
	git  testbed.Git
	hash Hash
	dir  string
}

// eachRepo runs test in an empty repository of each git and each hash function.
func eachRepo(t *testing.T, test func(repo)) {
	t.Parallel()
	testbed.EachGit(t, func(t *testing.T, git testbed.Git) {
		for _, hash := range []Hash{SHA1, SHA256} {
			t.Run(hash.String(), func(t *testing.T) {
				r := repo{t, git, hash, t.TempDir()}
				r.run("init", "-q", "--object-format="+hash.String())
				r.run("config", "core.compression", "0")
				test(r)
			})
		}
	})
}

func (r repo) run(args ...string) string {
	r.Helper()
	return r.git.Run(r, r.dir, args...)
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

// history commits versions of a file that git stores as deltas of each other.
func (r repo) history(size, versions int) {
	for i := range versions {
		testbed.Write(r, r.dir, map[string]string{"dir/file": noise(size) + strings.Repeat("more", i), "empty": ""})
		r.run("add", "-A")
		r.run("commit", "-qm", fmt.Sprint(i))
	}
	r.run("tag", "-am", "tag", "v1")
}

func (r repo) pack(flags ...string) string {
	return r.run(append([]string{"pack-objects", "--all", "--stdout", "-q"}, flags...)...)
}

// holdsAll wants source to have each of the repository's objects, as git has it.
func (r repo) holdsAll(source Source) (ids []ID) {
	r.Helper()
	var got strings.Builder
	for line := range strings.Lines(r.run("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")) {
		id, err := ParseID(strings.TrimSpace(line))
		must(r, err)
		kind, content, err := ReadAll(source, id, 1<<30)
		must(r, err)
		fmt.Fprintf(&got, "%s %s %d\n%s\n", id, kind, len(content), content)
		ids = append(ids, id)
	}
	if got.String() != r.run("cat-file", "--batch-all-objects", "--batch") {
		r.Error("the objects differ from git's")
	}
	return ids
}

// verify has git check each of a store's packs against its index, and returns the reports.
func (r repo) verify(s *Store) string {
	r.Helper()
	indexes, _ := filepath.Glob(s.Dir() + "/pack/*.idx")
	return r.run(append([]string{"verify-pack", "-s"}, indexes...)...)
}

func (r repo) foreign() *Store {
	root, err := os.OpenRoot(r.dir + "/.git/objects")
	must(r, err)
	s := OpenForeign(root, r.hash, r.TempDir())
	r.Cleanup(s.Close)
	return s
}

func TestIngestReadsGitsPacks(t *testing.T) {
	for name, c := range map[string]struct{ size, versions int }{"small": {5000, 6}, "large": {inMemory + 1, 2}} {
		t.Run(name, func(t *testing.T) {
			eachRepo(t, func(r repo) {
				r.history(c.size, c.versions)
				for i, flags := range [][]string{{"--delta-base-offset"}, nil} {
					// The second time there is no room in memory.
					s, taken := newStore(r, r.hash), int64(i*largeBodyBudget)
					s.pool.large.Store(taken)
					must(r, s.Ingest(strings.NewReader(r.pack(flags...)), IngestOptions{}))
					if left := s.pool.large.Load() - taken; left != 0 {
						r.Errorf("%d bytes of room were not given back", left)
					}
					if r.holdsAll(s); !strings.Contains(r.verify(s), "chain length") {
						r.Error("the pack has no deltas")
					}
				}
			})
		})
	}
}

func TestAForeignStoreReadsLooseAndPackedObjects(t *testing.T) {
	eachRepo(t, func(r repo) {
		r.history(5000, 4)
		r.holdsAll(r.foreign())
		r.run("gc", "-q")
		s := r.foreign()
		var reached []ID
		tag, _ := ParseID(strings.TrimSpace(r.run("rev-parse", "v1")))
		for stack := []ID{tag}; len(stack) > 0; {
			kind, content, err := ReadAll(s, stack[0], 1<<20)
			must(r, err)
			links, err := Links(kind, content, r.hash)
			must(r, err)
			reached, stack = append(reached, stack[0]), append(stack[1:], links...)
		}
		if slices.SortFunc(reached, ID.Compare); !slices.Equal(slices.Compact(reached), r.holdsAll(s)) {
			r.Error("the links do not lead to every object")
		}
	})
}

func TestGitReadsWhatFerryWrites(t *testing.T) {
	eachRepo(t, func(r repo) {
		r.history(100_000, 2)
		source, s := r.foreign(), newStore(r, r.hash)
		ids, batch := r.holdsAll(source), s.NewBatch()
		if err := batch.Add(ids[0], Blob, 5, strings.NewReader("other")); !errors.Is(err, ErrChanged) {
			r.Errorf("content under another's id: %v", err)
		}
		for _, id := range ids {
			must(r, batch.Copy(source, id))
		}
		must(r, batch.Commit())
		var stream bytes.Buffer
		must(r, WritePack(&stream, r.hash, s, ids))
		r.git.Feed(r, r.dir, stream.String(), "index-pack", "--stdin", "--strict")

		must(r, errors.Join(os.RemoveAll(r.dir+"/.git/objects"), os.Rename(s.Dir(), r.dir+"/.git/objects")))
		var loose strings.Builder
		must(r, WriteLoose(&loose, Blob, 5, strings.NewReader("loose")))
		id := r.hash.Sum(Blob, []byte("loose"))
		testbed.Write(r, r.dir+"/.git/objects", map[string]string{LoosePath(id): loose.String()})
		if r.run("fsck", "--strict", "--full"); r.run("cat-file", "blob", id.String()) != "loose" {
			r.Error("git reads other content from the loose object")
		}
	})
}

func addPacks(t testing.TB, s *Store, count int) (ids []ID) {
	for i := range count {
		batch := s.NewBatch()
		id, err := batch.AddBlob(fmt.Append(nil, "blob ", i))
		must(t, errors.Join(err, batch.Commit()))
		ids = append(ids, id)
	}
	return ids
}

func TestCompactAndPruneKeepWhatIsWanted(t *testing.T) {
	eachRepo(t, func(r repo) {
		r.history(200, 3)
		s := newStore(r, r.hash)
		// Two runs at once may each bring the same objects.
		must(r, s.Ingest(strings.NewReader(r.pack("--delta-base-offset")), IngestOptions{}))
		must(r, s.Ingest(strings.NewReader(r.pack("--delta-base-offset", "--window=0")), IngestOptions{}))
		extra := addPacks(r, s, manyPacks+4)
		reader := openStore(r, s.Dir(), r.hash)
		reader.open()
		must(r, s.Compact())
		reopened := openStore(r, s.Dir(), r.hash)
		if len(reopened.open()) != 1 {
			r.Errorf("%d packs remain", len(reopened.packs))
		}
		r.holdsAll(reader)
		r.holdsAll(reopened)
		r.verify(reopened)

		must(r, s.Prune(func(id ID) bool { return !slices.Contains(extra, id) }))
		for _, pruned := range []*Store{s, openStore(r, s.Dir(), r.hash)} {
			if r.holdsAll(pruned); slices.ContainsFunc(extra, pruned.Has) {
				r.Error("a pruned object is still listed")
			}
		}
		r.verify(s)
	})
}

func TestCompactKeepsAPackThatHasItAll(t *testing.T) {
	s := newStore(t, SHA1)
	whole := openStore(t, s.Dir(), SHA1).NewBatch()
	ids := addPacks(t, s, manyPacks)
	for _, id := range ids {
		must(t, whole.Copy(s, id))
	}
	must(t, whole.Commit())
	must(t, openStore(t, s.Dir(), SHA1).Compact())
	if got := idsIn(openStore(t, s.Dir(), SHA1)); len(got) != len(ids) {
		t.Errorf("%d of %d objects remain", len(got), len(ids))
	}
}

func TestIngestRefusesDamagedAndOversizedPacks(t *testing.T) {
	whole := smallEntry(Blob, nil, sampleBase)
	sound := packOf(whole, smallEntry(offsetDelta, []byte{byte(len(whole))}, sampleDelta))
	s := newStore(t, SHA1)
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 0x55
		for _, pack := range [][]byte{sound[:i], flipped} {
			err := s.Ingest(bytes.NewReader(pack), IngestOptions{})
			if !errors.Is(err, ErrCorrupt) && !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("damage at byte %d: %v", i, err)
			}
		}
	}
	for name, c := range map[string]struct {
		pack    []byte
		options IngestOptions
		want    error
	}{
		"more after the end":  {append(slices.Clone(sound), 0), IngestOptions{}, ErrCorrupt},
		"a thin pack":         {packOf(smallEntry(idDelta, make([]byte, SHA1), sampleDelta)), IngestOptions{}, ErrCorrupt},
		"too many objects":    {sound, IngestOptions{MaxObjects: 1}, ErrTooLarge},
		"too many bytes":      {sound, IngestOptions{MaxBytes: 5}, ErrTooLarge},
		"a delta past limits": {sound, IngestOptions{MaxBytes: 500}, ErrCorrupt},
	} {
		if err := s.Ingest(bytes.NewReader(c.pack), c.options); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
	if left, _ := os.ReadDir(s.Dir()); len(left) != 1 || len(s.packs) != 0 {
		t.Errorf("refused packs left %v and %d packs", left, len(s.packs))
	}
}

func TestAnObjectMustMatchItsID(t *testing.T) {
	dir, id := t.TempDir(), SHA1.Sum(Blob, []byte("real"))
	testbed.Write(t, dir, map[string]string{LoosePath(id): string(deflate("blob 4\x00fake"))})
	root, err := os.OpenRoot(dir)
	must(t, err)
	s := OpenForeign(root, SHA1, dir)
	defer s.Close()
	if _, _, err := ReadAll(s, id, 100); !errors.Is(err, ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

func TestAPackIndexHoldsLargeOffsets(t *testing.T) {
	rows := []indexRow{{id: SHA1.Sum(Blob, nil), offset: largeOffset}, {id: SHA1.Sum(Tree, nil), offset: 1 << 40},
		{id: SHA1.Sum(Tag, nil), offset: largeOffset - 1}}
	data := encodePackIndex(rows, make([]byte, SHA1), SHA1)
	index, err := parsePackIndex(data, SHA1)
	must(t, err)
	listed := testbed.SystemGit(t).Feed(t, t.TempDir(), string(data), "show-index")
	for _, row := range rows {
		if offset, _ := index.find(row.id); offset != row.offset || !strings.Contains(listed, fmt.Sprint(row.offset, " ", row.id)) {
			t.Errorf("%s is at %d, want %d; git lists:\n%s", row.id, offset, row.offset, listed)
		}
	}
}
