package landing

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/ferry/ferry/internal/object"
)

// linkedArchive is the object store, in a run's folder, that stands in for the archive for large files.
const linkedArchive = "saved-large"

// saveLinked reports whether it could save a large file by hard links to a copy that ferry or git
// has already. That copy is read in full first, since it may soon be the only one.
func (t *task) saveLinked(file state) bool {
	holder, ok := t.Blobs.(object.Holder)
	if !ok || !file.Mode.IsFile() || file.Size < object.Large {
		return false
	}
	store, err := object.OpenStore(filepath.Join(t.Dir, linkedArchive), file.ID.Hash())
	if err != nil {
		return false
	}
	defer store.Close()
	if !store.Borrow(file.ID, holder) || object.Verify(store, file.ID) != nil {
		return false
	}
	t.record.Saved[file.ID] = savedBlob{Archive: linkedArchive, Size: file.Size}
	return true
}

// openLinked fails with fs.ErrNotExist if the blob is gone, or known to be damaged.
func (b savedBlobs) openLinked(id object.ID) (io.ReadCloser, error) {
	store, err := object.OpenStore(filepath.Join(b.dir, linkedArchive), id.Hash())
	if err != nil {
		return nil, err
	}
	r, err := store.Open(id)
	if err == nil {
		return linkedReader{r, store}, nil
	}
	store.Close()
	if errors.Is(err, object.ErrMissing) || object.IsDamage(err) {
		return nil, fs.ErrNotExist
	}
	return nil, err
}

type linkedReader struct {
	*object.Reader
	store *object.Store
}

func (r linkedReader) Close() error {
	defer r.store.Close()
	return r.Reader.Close()
}

// dropLinked deletes the large files that the task's record no longer refers to. What stays goes with the run.
func (t *task) dropLinked() {
	// Nothing is read, so the hash function does not matter.
	if store, err := object.OpenStore(filepath.Join(t.Dir, linkedArchive), object.SHA1); err == nil {
		defer store.Close()
		_ = store.PruneChains(func(id object.ID) bool { return t.record.Saved[id].Archive == linkedArchive })
	}
}
