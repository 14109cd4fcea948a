package object

import (
	"bytes"
	"io"
	"math/bits"
	"os"
	"sync"
	"sync/atomic"
)

const (
	// inMemory is the size up to which a body is always held in memory.
	inMemory = 4 << 20
	// A larger body, of up to maxLargeBody, is held in memory while all such bodies fit in largeBodyBudget.
	maxLargeBody    = 32 << 20
	largeBodyBudget = 96 << 20
)

// A bodyPool allocates bodies, in memory or in temporary files in dir.
type bodyPool struct {
	dir string
	// large is the total size of the bodies in memory that are larger than inMemory.
	large atomic.Int64
	// spare holds small bodies for reuse, indexed by the bit length of their size.
	spare [24]sync.Pool
}

// A body is an object's whole content. It allows random access, which a delta needs of its base. A body that does
// not fit in memory is kept in an unlinked temporary file.
type body struct {
	size   int64
	memory []byte
	file   *os.File
	// counted is the pool whose large total includes this body, if any.
	counted *bodyPool
}

func (r *bodyPool) newBody(size int64) (*body, error) {
	if size <= inMemory {
		class := bits.Len64(uint64(size))
		if spare, ok := r.spare[class].Get().(*body); ok {
			spare.size = size
			spare.memory = spare.memory[:0]
			return spare, nil
		}
		return &body{size: size, memory: make([]byte, 0, 1<<class)}, nil
	}
	if size <= maxLargeBody {
		if r.large.Add(size) <= largeBodyBudget {
			return &body{size: size, memory: make([]byte, 0, size), counted: r}, nil
		}
		r.large.Add(-size)
	}
	file, err := os.CreateTemp(r.dir, tempPrefix)
	if err != nil {
		return nil, err
	}
	return &body{size: size, file: file}, os.Remove(file.Name())
}

// recycle releases a body that nothing refers to any more, and keeps a small one for reuse.
func (r *bodyPool) recycle(b *body) {
	b.release()
	if b.size <= inMemory {
		r.spare[bits.Len64(uint64(b.size))].Put(b)
	}
}

func (b *body) Write(p []byte) (int, error) {
	if b.file != nil {
		return b.file.Write(p)
	}
	b.memory = append(b.memory, p...)
	return len(p), nil
}

func (b *body) section(offset, size int64) io.Reader {
	if b.file != nil {
		return io.NewSectionReader(b.file, offset, size)
	}
	return bytes.NewReader(b.memory[offset : offset+size])
}

func (b *body) copyTo(w io.Writer, offset, size int64) error {
	if b.file != nil {
		return copyExactly(w, b.section(offset, size), size)
	}
	_, err := w.Write(b.memory[offset : offset+size])
	return err
}

func (b *body) release() {
	if b.file != nil {
		_ = b.file.Close()
	} else if b.counted != nil {
		b.counted.large.Add(-b.size)
		b.counted = nil
		b.memory = nil
	}
}
