package object

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/ferry/ferry/internal/disk"
)

// tempPrefix starts the name of a file that a killed process may leave behind.
const tempPrefix = "tmp_"

// A Batch adds objects to a store as one pack. It is safe for concurrent use.
type Batch struct {
	store *Store

	mu      sync.Mutex
	file    *os.File
	out     *bufio.Writer
	size    int64
	rows    []indexRow
	added   map[ID]bool
	entries entryWriter
}

// NewBatch returns an empty Batch. It creates no file until the first object is added.
func (s *Store) NewBatch() *Batch { return &Batch{store: s, added: map[ID]bool{}} }

// ErrChanged is the error for content that did not match the id given for it.
var ErrChanged = errors.New("the content changed while it was read")

// Add writes an object, unless the store or the batch has it. After an error
// the batch is as it was.
func (b *Batch) Add(id ID, kind Kind, size int64, content io.Reader) error {
	if b.store.Has(id) {
		return nil
	}
	return b.add(id, kind, size, content)
}

// AddBlob adds content that is in memory and returns its id.
func (b *Batch) AddBlob(content []byte) (ID, error) {
	id := b.store.hash.Sum(Blob, content)
	return id, b.Add(id, Blob, int64(len(content)), bytes.NewReader(content))
}

// Copy adds an object from source.
func (b *Batch) Copy(source Source, id ID) error {
	if b.store.Has(id) {
		return nil
	}
	return b.copy(source, id)
}

func (b *Batch) copy(source Source, id ID) error {
	r, err := source.Open(id)
	if err != nil {
		return err
	}
	defer r.Close()
	return b.add(id, r.Kind, r.Size, r)
}

func (b *Batch) add(id ID, kind Kind, size int64, content io.Reader) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.added[id] {
		return nil
	}
	if err := b.begin(); err != nil {
		return err
	}
	offset, hasher := b.size, id.hash.New(kind, size)
	err := b.entries.write((*batchOutput)(b), kind, size, io.TeeReader(content, hasher))
	if errors.Is(err, io.ErrUnexpectedEOF) || err == nil && hasher.ID() != id {
		err = ErrChanged
	}
	if err != nil {
		b.size = offset
		flushErr := b.out.Flush()
		_, seekErr := b.file.Seek(offset, io.SeekStart)
		if rewindErr := errors.Join(flushErr, seekErr, b.file.Truncate(offset)); rewindErr != nil {
			return rewindErr
		}
		return err
	}
	b.added[id] = true
	b.rows = append(b.rows, indexRow{id: id, offset: offset})
	return nil
}

func (b *Batch) begin() (err error) {
	if b.file != nil {
		return nil
	}
	if b.file, err = os.CreateTemp(b.store.dir, tempPrefix); err != nil {
		return err
	}
	b.out = bufio.NewWriterSize(b.file, 128<<10)
	_, err = (*batchOutput)(b).Write(packHeader(0))
	return err
}

// batchOutput is a Batch as the destination of entries.
type batchOutput Batch

func (b *batchOutput) Write(p []byte) (int, error) {
	b.size += int64(len(p))
	return b.out.Write(p)
}

// Commit makes the batch's objects readable, and empties it. After a crash the pack is whole or absent: see Store.Sync.
func (b *Batch) Commit() error {
	_, err := b.CommitPack()
	return err
}

// CommitPack is Commit that also returns the name of the new pack, or "" if the batch was empty.
func (b *Batch) CommitPack() (name string, err error) {
	defer b.Discard()
	if len(b.rows) == 0 {
		return "", nil
	}
	if err := b.out.Flush(); err != nil {
		return "", err
	}
	if _, err := b.file.WriteAt(packHeader(len(b.rows)), 0); err != nil {
		return "", err
	}
	sum, err := checksumPack(b.file, b.size, b.rows, b.store.hash)
	if err != nil {
		return "", err
	}
	if _, err := b.file.WriteAt(sum, b.size); err != nil {
		return "", err
	}
	return packName(sum), b.store.install(b.file, b.rows, sum)
}

func packName(sum []byte) string { return "pack-" + hex.EncodeToString(sum) }

// Discard drops what has not been committed.
func (b *Batch) Discard() {
	if b.file != nil {
		discardTemp(b.file)
	}
	b.file = nil
	b.rows = nil
	b.size = 0
	clear(b.added)
}

func discardTemp(file *os.File) {
	_ = file.Close()
	_ = os.Remove(file.Name())
}

// checksumPack returns the trailer for the first size bytes of a pack, and
// fills in the CRC of each row. The rows must be in the pack's order.
func checksumPack(file *os.File, size int64, rows []indexRow, hash Hash) ([]byte, error) {
	digest, crc := hash.digest(), crc32.NewIEEE()
	in := bufio.NewReaderSize(io.TeeReader(io.NewSectionReader(file, 0, size), digest), int(min(size, 256<<10)))
	if _, err := in.Discard(packHeaderSize); err != nil {
		return nil, err
	}
	for i := range rows {
		end := size
		if i+1 < len(rows) {
			end = rows[i+1].offset
		}
		crc.Reset()
		if err := copyExactly(crc, in, end-rows[i].offset); err != nil {
			return nil, err
		}
		rows[i].crc = crc.Sum32()
	}
	return digest.Sum(nil), nil
}

// install gives a finished pack its name and its index. Readers find a pack by its index, so the index is renamed
// last, once the pack is on disk.
func (s *Store) install(file *os.File, rows []indexRow, sum []byte) error {
	index, err := os.CreateTemp(s.dir, tempPrefix)
	if err != nil {
		return err
	}
	defer discardTemp(index)
	if _, err := index.Write(encodePackIndex(rows, sum, s.hash)); err != nil {
		return err
	}
	name := packName(sum)
	path := filepath.Join(s.dir, "pack", name)
	// Everyone may read the files, because a sandbox that mounts the folder may run as another user.
	if err := errors.Join(file.Chmod(0o444), index.Chmod(0o444)); err != nil {
		return err
	}
	_ = Seal(file.Name(), index.Name()) // an unsealed pack is only checked once more
	if err := disk.Sync(disk.Ordered, file, index); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path+".pack"); err != nil {
		return err
	}
	if err := os.Rename(index.Name(), path+".idx"); err != nil {
		return err
	}
	return s.loadPack(name)
}
