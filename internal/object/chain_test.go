package object

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func seeded(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestAnEditIsAsSmallAsTheChange(t *testing.T) {
	const size, page = 1 << 20, 4096
	random, sparse := seeded(1, size), seeded(2, size)
	for at := 0; at < size; at += page {
		clear(sparse[at+100 : at+page])
	}
	for kind, base := range map[string][]byte{"random": random, "sparse": sparse, "zeros": make([]byte, size)} {
		for name, test := range map[string]struct {
			parts [][]byte
			most  int
		}{
			"overwrite":       {[][]byte{base[:5000], []byte("x"), base[5001:]}, 50},
			"first byte":      {[][]byte{[]byte("x"), base[1:]}, 50},
			"last byte":       {[][]byte{base[:size-1], []byte("x")}, 50},
			"insertion":       {[][]byte{base[:5000], []byte("xyz"), base[5000:]}, 50},
			"large insertion": {[][]byte{base[:page], seeded(3, 100_000), base[page:]}, 101_000},
			"append":          {[][]byte{base, seeded(3, 40_000)}, 40_100},
			"deletion":        {[][]byte{base[:5000], base[300_000:]}, 30_000},
			"lost start":      {[][]byte{base[777:]}, 50},
			"truncation":      {[][]byte{base[:size/2]}, 50},
			"several":         {[][]byte{base[:10], {1}, base[10:9000], base[9500:700_000], {2}, base[700_001:]}, 1000},
		} {
			content := slices.Concat(test.parts...)
			var edit bytes.Buffer
			err := writeEdit(&edit, bytes.NewReader(base), size, bytes.NewReader(content), int64(len(content)))
			if err != nil || edit.Len() > test.most {
				t.Errorf("%s, %s: %d bytes, %v", kind, name, edit.Len(), err)
			}
			reader := &editReader{base: bytes.NewReader(base), edit: bufio.NewReader(&edit)}
			got, err := io.ReadAll(io.LimitReader(reader, int64(len(content))))
			if err != nil || !bytes.Equal(got, content) {
				t.Errorf("%s, %s: it makes other content, %v", kind, name, err)
			}
		}
	}
	if err := writeEdit(io.Discard, bytes.NewReader(random), size, bytes.NewReader(seeded(9, size)), size); !errors.Is(err, ErrUnlike) {
		t.Errorf("for unrelated content: %v", err)
	}
}

// storeWith returns a new store that has each of blobs whole.
func storeWith(t *testing.T, blobs ...[]byte) *Store {
	t.Helper()
	store, err := OpenStore(filepath.Join(t.TempDir(), "objects"), SHA1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	batch := store.NewBatch()
	for _, blob := range blobs {
		_, addErr := batch.AddBlob(blob)
		err = errors.Join(err, addErr)
	}
	if err := errors.Join(err, batch.Commit()); err != nil {
		t.Fatal(err)
	}
	return store
}

func editBetween(base, content []byte) Edit {
	return Edit{ID: SHA1.Sum(Blob, content), Base: SHA1.Sum(Blob, base), Size: int64(len(content))}
}

func TestAChainStaysShortAndOutlivesItsBases(t *testing.T) {
	content := seeded(1, 200_000)
	origin, store := storeWith(t, content), storeWith(t)
	var edit Edit
	for i := range maxEdits + 3 {
		next := slices.Insert(slices.Clone(content), 1000*i, 'x')
		edit = editBetween(content, next)
		if err := store.AddEdited(edit, bytes.NewReader(next), Sources{store, origin}); err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(origin.Clear(), store.Prune(func(id ID) bool { return id == edit.ID })); err != nil {
			t.Fatal(err)
		}
		content = next
	}
	if earlier := store.Earlier(edit.ID); len(earlier) != 4 || earlier[0] != edit.Base || store.Has(edit.Base) {
		t.Errorf("the chain passes through %v", earlier)
	}
	if err := Verify(store, edit.ID); err != nil {
		t.Error(err)
	}
}

func TestOnlyAnEditThatMakesItsBlobIsStored(t *testing.T) {
	base, hidden := seeded(1, 10_000), seeded(2, 10_000)
	content := append(slices.Clone(base), 'x')
	step := func(skip, copied uint64, inserted string) []byte {
		head := binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(nil, skip), copied), uint64(len(inserted)))
		return append(head, inserted...)
	}
	origin, store, edit := storeWith(t, base, hidden), storeWith(t), editBetween(base, content)
	for name, steps := range map[string][]byte{
		"other content": step(0, 10_000, "y"),
		"cut short":     step(0, 10_000, ""),
		"empty":         nil,
		"no progress":   step(0, 0, ""),
		"past the base": step(10_000, 10_000, "x"),
		"overflow":      step(1<<63, 10_000, "x"),
		"too large":     step(0, 0, string(content)),
	} {
		if err := store.ReceiveEdit(edit, bytes.NewReader(steps), origin); err == nil || store.Has(edit.ID) {
			t.Errorf("%s: it was taken", name)
		}
	}
	if err := store.ReceiveEdit(edit, bytes.NewReader(step(0, 10_000, "x")), origin); err != nil {
		t.Fatal(err)
	}
	if store.Has(edit.Base) || store.Has(SHA1.Sum(Blob, hidden)) {
		t.Error("the store lists what lies in the pack of its root")
	}
}

func TestADamagedChainIsNoLongerListed(t *testing.T) {
	base := seeded(1, 10_000)
	content := append(slices.Clone(base), 'x')
	store, edit := storeWith(t, base), editBetween(base, content)
	if err := store.AddEdited(edit, bytes.NewReader(content), store); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(store.chainDir(edit.ID), "edit-1")
	if err := errors.Join(os.Remove(path), os.WriteFile(path, []byte{0, 5}, 0o644)); err != nil {
		t.Fatal(err)
	}
	if damaged, err := store.Mend(true); damaged != 1 || err != nil || store.Has(edit.ID) || len(store.chainNames()) > 0 {
		t.Errorf("%d damaged, %v, and the store has %v", damaged, err, store.chainNames())
	}
}
