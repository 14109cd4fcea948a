package object

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zlib"
)

// fuzzLimit keeps a few bytes of input from asking for gigabytes of output.
const fuzzLimit = 1 << 20

const (
	sampleBase = "one two three"
	// sampleDelta copies "one " from sampleBase and adds "!".
	sampleDelta = "\x0d\x05\x90\x04\x01!"
)

func deflate(data string) []byte {
	var out bytes.Buffer
	z, _ := zlib.NewWriterLevel(&out, zlib.NoCompression)
	_, _ = z.Write([]byte(data))
	_ = z.Close()
	return out.Bytes()
}

// smallEntry encodes a pack entry of under 16 bytes.
func smallEntry(kind Kind, base []byte, data string) []byte {
	return slices.Concat([]byte{byte(kind)<<4 | byte(len(data))}, base, deflate(data))
}

func packOf(entries ...[]byte) []byte {
	return SHA1.appendChecksum(append(packHeader(len(entries)), slices.Concat(entries...)...))
}

func newStore(t testing.TB, hash Hash) *Store {
	t.Helper()
	return openStore(t, t.TempDir(), hash)
}

func openStore(t testing.TB, dir string, hash Hash) *Store {
	t.Helper()
	s, err := OpenStore(dir, hash)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func idsIn(s *Store) (ids []ID) {
	for _, p := range s.open() {
		for row := range p.index.count {
			ids = append(ids, NewID(p.index.rawID(row)))
		}
	}
	return ids
}

// The fuzzer cannot find a checksum, so each input is given the right one.
func FuzzPack(f *testing.F) {
	whole := smallEntry(Blob, nil, sampleBase)
	for _, pack := range [][]byte{
		packOf(), packOf(whole), packOf(whole, whole),
		packOf(whole, smallEntry(offsetDelta, []byte{byte(len(whole))}, sampleDelta)),
		packOf(smallEntry(idDelta, SHA1.Sum(Blob, []byte(sampleBase)).Append(nil), sampleDelta), whole),
	} {
		f.Add(pack[:len(pack)-SHA1.Size()])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s := newStore(t, SHA1)
		if s.Ingest(bytes.NewReader(SHA1.appendChecksum(slices.Clone(data))), IngestOptions{}) != nil {
			return
		}
		for _, id := range idsIn(s) {
			r, err := s.Open(id)
			must(t, err)
			must(t, r.CopyTo(io.Discard))
			must(t, r.Close())
		}
	})
}

func FuzzPackIndex(f *testing.F) {
	f.Add(encodePackIndex(nil, make([]byte, SHA1), SHA1))
	f.Add(encodePackIndex([]indexRow{{id: SHA1.Sum(Blob, nil), offset: 12}, {id: SHA1.Sum(Tree, nil), offset: 1 << 33}},
		make([]byte, SHA1), SHA1))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, hash := range []Hash{SHA1, SHA256} {
			index, err := parsePackIndex(data, hash)
			for row := 0; err == nil && row < index.count; row++ {
				if offset, ok := index.find(NewID(index.rawID(row))); ok && offset < packHeaderSize {
					t.Fatalf("found an entry at %d", offset)
				}
			}
		}
	})
}

func FuzzDelta(f *testing.F) {
	f.Add([]byte(sampleBase), []byte(sampleDelta))
	f.Add([]byte{}, []byte{0, 0})
	f.Add([]byte("ab"), []byte("\x02\x01\xff\x01\x00\x00\x00\x01\x00\x00"))
	f.Fuzz(func(t *testing.T, base, delta []byte) {
		header := bufio.NewReader(bytes.NewReader(delta))
		_, _ = binary.ReadUvarint(header)
		size, _ := binary.ReadUvarint(header)
		if size > fuzzLimit && size <= maxDeltaResult {
			return
		}
		out, err := applyDelta(&body{size: int64(len(base)), memory: base}, bytes.NewReader(delta), new(bodyPool))
		if err == nil && uint64(len(out.memory)) != size {
			t.Fatalf("made %d bytes, where the delta says %d", len(out.memory), size)
		}
	})
}

func FuzzLoose(f *testing.F) {
	for _, content := range []string{"blob 3\x00abc", "tree 0\x00", "blob 99\x00abc", "blob -1\x00", "what 1\x00a"} {
		f.Add(deflate(content))
	}
	file, id := f.TempDir()+"/object", SHA1.Sum(Blob, []byte("abc"))
	f.Fuzz(func(t *testing.T, data []byte) {
		must(t, os.WriteFile(file, data, 0o600))
		in, err := os.Open(file)
		must(t, err)
		raw, err := openLoose(in)
		if err != nil {
			return
		}
		r := NewReader(id, raw.Kind, raw.Size, raw.source, raw.release)
		defer r.Close()
		var content strings.Builder
		if r.Size < fuzzLimit && r.CopyTo(&content) == nil && (r.Kind != Blob || content.String() != "abc") {
			t.Fatalf("a %s of %q passed under another's id", r.Kind, &content)
		}
	})
}

func FuzzLinks(f *testing.F) {
	id := SHA1.Sum(Blob, nil)
	f.Add(id.Append(append(id.Append([]byte("100644 file\x00")), "160000 module\x00"...)))
	f.Add([]byte("tree " + id.String() + "\nparent " + id.String() + "\nauthor A <a> 0 +0000\n\nmessage\n"))
	f.Add([]byte("object " + id.String() + "\ntype blob\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, hash := range []Hash{SHA1, SHA256} {
			for kind := Commit; kind <= Tag; kind++ {
				links, err := Links(kind, data, hash)
				foreign := slices.ContainsFunc(links, func(id ID) bool { return id.Hash() != hash })
				if foreign || err == nil && kind == Commit && len(links) == 0 {
					t.Fatalf("a %s has the links %v", kind, links)
				}
			}
		}
	})
}

func encodeIndex(entries []IndexEntry, hash Hash) string {
	var flags IndexFlags
	var pointers []*IndexEntry
	for i := range entries {
		flags, pointers = flags|entries[i].Flags, append(pointers, &entries[i])
	}
	var out bytes.Buffer
	_ = hash.Summed(&out, func(w io.Writer) error { return WriteIndex(w, len(entries), flags, slices.Values(pointers)) })
	return out.String()
}

func FuzzIndex(f *testing.F) {
	id := SHA1.Sum(Blob, nil)
	f.Add(encodeIndex(nil, SHA1))
	f.Add(encodeIndex([]IndexEntry{{Path: "a", Mode: File, ID: id}, {Path: "b/c", Mode: Symlink, ID: id, Flags: SkipWorktree | 2}}, SHA1))
	fixed := strings.Repeat("\x00", indexStatSize+SHA1.Size()+2)
	f.Add("DIRC\x00\x00\x00\x04\x00\x00\x00\x02" + fixed + "\x00a/b\x00" + fixed + "\x01c\x00TREE\x00\x00\x00\x00" + fixed[:SHA1])
	f.Fuzz(func(t *testing.T, data string) {
		for _, hash := range []Hash{SHA1, SHA256} {
			entries, err := ParseIndex(data, hash)
			if err != nil {
				continue
			}
			if again, err := ParseIndex(encodeIndex(entries, hash), hash); err != nil || !slices.Equal(again, entries) {
				t.Fatalf("wrote %v, read %v (%v)", entries, again, err)
			}
		}
	})
}
