package object

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
)

// ErrCorrupt marks data that does not follow git's formats.
var ErrCorrupt = errors.New("corrupt git data")

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// An inflater reads one zlib stream after another from source, and never a
// byte past the end of one. It skips zlib's checksum, since an object's id is
// a better one.
type inflater struct {
	source *bufio.Reader
	// flate is reset for a new stream on that stream's first Read, which sets streaming.
	flate     io.ReadCloser
	streaming bool
	unpacker  unpacker
}

func newInflater(r io.Reader, buffer int) *inflater {
	return &inflater{source: bufio.NewReaderSize(r, buffer)}
}

var inflaters = sync.Pool{New: func() any { return newInflater(nil, 16<<10) }}

func borrowInflater(r io.Reader) *inflater {
	z := inflaters.Get().(*inflater)
	z.source.Reset(r)
	return z
}

func (z *inflater) release() { inflaters.Put(z) }

func (z *inflater) start() error {
	header, err := z.source.Peek(2)
	if err != nil {
		return noEOF(err)
	}
	const deflated, presetDictionary = 8, 0x20
	if header[0]&0x0f != deflated || header[1]&presetDictionary != 0 {
		return corrupt("not a zlib stream")
	}
	_, _ = z.source.Discard(2)
	z.streaming = false
	return nil
}

// all reads the whole of a pack's entry, which must have the given size, and steps over its trailer.
func (z *inflater) all(size int64, pool *bodyPool) (*body, error) {
	b, err := pool.newBody(size)
	if err != nil {
		return nil, err
	}
	if b.file == nil {
		b.memory = b.memory[:size]
		if err = z.unpacker.unpack(b.memory, z.source); err == nil {
			_, err = z.source.Discard(zlibTrailer)
		}
	} else if err = copyExactly(b.file, z, size); err == nil {
		err = z.finish()
	}
	if err != nil {
		b.release()
		return nil, noEOF(err)
	}
	return b, nil
}

// skip steps over a pack's entry, which must have the given size.
func (z *inflater) skip(size int64, pool *bodyPool) error {
	if size > inMemory {
		if err := copyExactly(io.Discard, z, size); err != nil {
			return err
		}
		return z.finish()
	}
	b, err := z.all(size, pool)
	if err == nil {
		pool.recycle(b)
	}
	return err
}

const zlibTrailer = 4

func (z *inflater) Read(p []byte) (int, error) {
	if z.flate == nil {
		z.flate = flate.NewReader(z.source)
	} else if !z.streaming {
		_ = z.flate.(flate.Resetter).Reset(z.source, nil) // it cannot fail
	}
	z.streaming = true
	n, err := z.flate.Read(p)
	if _, damaged := errors.AsType[flate.CorruptInputError](err); damaged {
		err = corrupt("%v", err)
	}
	return n, err
}

// finish checks that the stream has no more data and steps over its trailer.
func (z *inflater) finish() error {
	var extra [1]byte
	if n, err := io.ReadFull(z, extra[:]); n > 0 {
		return corrupt("an object is longer than its header says")
	} else if err != io.EOF {
		return err
	}
	_, err := z.source.Discard(zlibTrailer)
	return noEOF(err)
}

// noEOF turns the end of input, met where more must follow, into an error.
func noEOF(err error) error {
	if err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}

var copyBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// copyExactly copies size bytes, with no allocation.
func copyExactly(w io.Writer, r io.Reader, size int64) error {
	buffer := copyBuffers.Get().(*[128 << 10]byte)
	defer copyBuffers.Put(buffer)
	for size > 0 {
		chunk := buffer[:min(size, int64(len(buffer)))]
		if _, err := io.ReadFull(r, chunk); err != nil {
			return noEOF(err)
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		size -= int64(len(chunk))
	}
	return nil
}
