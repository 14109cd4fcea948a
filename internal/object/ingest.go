package object

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// IngestOptions bound and observe the reading of a pack.
type IngestOptions struct {
	// MaxObjects and MaxBytes, when set, limit the count of objects and the
	// sum of their sizes. A pack that is so limited may hold no deltas.
	MaxObjects, MaxBytes int64
	// OnBlob is offered each blob, from several goroutines, while the pack still
	// arrives. It may call content any number of times before it returns.
	OnBlob func(id ID, content func(io.Writer) error) error
}

// ErrTooLarge is the error for a pack past its limits.
var ErrTooLarge = errors.New("the pack is too large")

// ingestion is one pack on its way into a store.
type ingestion struct {
	IngestOptions
	pack    *pack
	entries []*ingested
	bytes   int64

	// Deltas that wait for their base, by how they name it.
	mu       sync.Mutex
	byOffset map[int64][]*ingested
	byID     map[ID][]*ingested
}

type ingested struct {
	indexRow
	kind Kind // zero for a delta
}

// Ingest reads a self-contained pack, which must be all that r holds, and adds
// it to the store. Every id is computed from content. Memory use does not
// depend on the size of the pack or of its objects.
func (s *Store) Ingest(r io.Reader, options IngestOptions) error {
	_, err := s.IngestPack(r, options)
	return err
}

// IngestPack is Ingest that also returns the name of the new pack, or "" if it was empty.
func (s *Store) IngestPack(r io.Reader, options IngestOptions) (name string, err error) {
	var header [packHeaderSize]byte
	count, err := readPackHeader(r, &header)
	if err != nil {
		return "", err
	} else if options.MaxObjects > 0 && count > options.MaxObjects {
		return "", fmt.Errorf("%w: %d objects, over the limit of %d", ErrTooLarge, count, options.MaxObjects)
	} else if count == 0 {
		return "", s.checkTrailer(r, s.hash.appendChecksum(header[:])[packHeaderSize:])
	}
	file, err := os.CreateTemp(s.dir, tempPrefix)
	if err != nil {
		return "", err
	}
	defer discardTemp(file)
	in := &ingestion{
		IngestOptions: options, pack: &pack{file: file, hash: s.hash, pool: &s.pool},
		byOffset: map[int64][]*ingested{}, byID: map[ID][]*ingested{},
	}
	size, trailer, err := in.receive(io.MultiReader(bytes.NewReader(header[:]), r), count)
	if err != nil {
		return "", err
	}
	rows := make([]indexRow, len(in.entries))
	for i, entry := range in.entries {
		rows[i].offset = entry.offset
	}
	var group errgroup.Group
	group.Go(in.resolveDeltas)
	sum, err := checksumPack(file, size, rows, s.hash)
	if deltaErr := group.Wait(); deltaErr != nil {
		return "", deltaErr
	}
	if err != nil {
		return "", err
	}
	if err := s.checkTrailer(bytes.NewReader(trailer), sum); err != nil {
		return "", err
	}
	for i, entry := range in.entries {
		rows[i].id = entry.id
		if entry.id.IsZero() {
			return "", corrupt("a delta has no base")
		}
	}
	return packName(sum), s.install(file, rows, sum)
}

// checkTrailer checks that the rest of a pack is exactly sum.
func (s *Store) checkTrailer(rest io.Reader, sum []byte) error {
	trailer, err := io.ReadAll(io.LimitReader(rest, int64(s.hash.Size())+1))
	if err == nil && !bytes.Equal(sum, trailer) {
		return corrupt("a pack does not match its checksum")
	}
	return err
}

// spool copies to a file what is read through it.
type spool struct {
	from           io.Reader
	to             *os.File
	size, flushing int64
	err            error
}

func (s *spool) Read(p []byte) (int, error) {
	n, err := s.from.Read(p)
	if _, writeErr := s.to.Write(p[:n]); writeErr != nil {
		n = 0
		err = writeErr
	}
	// The pack is synced at the end. Starting the writes now shortens that wait.
	s.size += int64(n)
	if s.size-s.flushing >= 8<<20 {
		startFlush(s.to, s.flushing, s.size-s.flushing)
		s.flushing = s.size
	}
	if err != io.EOF && s.err == nil {
		s.err = err
	}
	return n, err
}

// receive copies the pack to its file and inflates each entry. The end of an entry is only known once it is
// inflated, so inflating is sequential. Workers do the hashing.
func (in *ingestion) receive(r io.Reader, count int64) (size int64, trailer []byte, err error) {
	input := &spool{from: r, to: in.pack.file}
	z := newInflater(input, 256<<10)
	position := func() int64 { return input.size - int64(z.source.Buffered()) }
	_, err = z.source.Discard(packHeaderSize)
	workers := in.startWorkers()
	for ; count > 0 && err == nil; count-- {
		err = in.receiveEntry(z, position(), workers)
	}
	// The first cause is the one to report: the others follow from it.
	for _, err := range []error{workers.finish(), input.err, err} {
		if err != nil {
			return 0, nil, err
		}
	}
	size = position()
	trailer, err = io.ReadAll(io.LimitReader(z.source, int64(in.pack.hash.Size())+1))
	return size, trailer, err
}

func (in *ingestion) receiveEntry(z *inflater, offset int64, workers *ingestWorkers) error {
	header, err := readEntryHeader(z.source, offset, in.pack.hash)
	if err != nil {
		return err
	}
	in.bytes += header.size
	if in.MaxBytes > 0 && in.bytes > in.MaxBytes {
		return fmt.Errorf("%w: over the limit of %d bytes", ErrTooLarge, in.MaxBytes)
	}
	if header.isDelta() && (in.MaxBytes > 0 || in.MaxObjects > 0) {
		return corrupt("a delta where only whole objects may be")
	}
	if err := z.start(); err != nil {
		return err
	}
	entry := &ingested{indexRow: indexRow{offset: offset}}
	in.entries = append(in.entries, entry)
	switch {
	case header.kind == offsetDelta:
		in.byOffset[header.baseOffset] = append(in.byOffset[header.baseOffset], entry)
		return z.skip(header.size, in.pack.pool)
	case header.kind == idDelta:
		in.byID[header.baseID] = append(in.byID[header.baseID], entry)
		return z.skip(header.size, in.pack.pool)
	case header.size > inMemory && in.OnBlob == nil:
		hasher := in.pack.hash.New(header.kind, header.size)
		err = copyExactly(hasher, z, header.size)
		entry.kind = header.kind
		entry.id = hasher.ID()
	default:
		entry.kind = header.kind
		return workers.submit(entry, z, header.size, in.pack.pool)
	}
	if err != nil {
		return err
	}
	return z.finish()
}

// ingestWorkers hash inflated objects and pass blobs on.
type ingestWorkers struct {
	group  *errgroup.Group
	ctx    context.Context
	jobs   chan ingestJob
	memory *semaphore.Weighted
}

type ingestJob struct {
	entry   *ingested
	content *body
}

func (in *ingestion) startWorkers() *ingestWorkers {
	w := &ingestWorkers{jobs: make(chan ingestJob, 1024), memory: semaphore.NewWeighted(6 * inMemory)}
	w.group, w.ctx = errgroup.WithContext(context.Background())
	for range runtime.GOMAXPROCS(0) {
		w.group.Go(func() error {
			for job := range w.jobs {
				err := in.identify(job.entry, job.entry.kind, job.content)
				w.memory.Release(min(job.content.size, inMemory))
				in.pack.pool.recycle(job.content)
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return w
}

func (w *ingestWorkers) submit(entry *ingested, z *inflater, size int64, pool *bodyPool) error {
	if err := w.memory.Acquire(w.ctx, min(size, inMemory)); err != nil {
		return err
	}
	content, err := z.all(size, pool)
	if err != nil {
		return err
	}
	select {
	case w.jobs <- ingestJob{entry, content}:
		return nil
	case <-w.ctx.Done():
		content.release()
		return w.ctx.Err()
	}
}

func (w *ingestWorkers) finish() error {
	close(w.jobs)
	err := w.group.Wait()
	for job := range w.jobs {
		job.content.release()
	}
	return err
}

func (in *ingestion) identify(entry *ingested, kind Kind, content *body) error {
	hasher := in.pack.hash.New(kind, content.size)
	if err := content.copyTo(hasher, 0, content.size); err != nil {
		return err
	}
	entry.id = hasher.ID()
	if kind != Blob || in.OnBlob == nil {
		return nil
	}
	return in.OnBlob(entry.id, func(w io.Writer) error { return content.copyTo(w, 0, content.size) })
}
