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
	// inMemory is the size up to which an object is always held whole in memory.
	inMemory = 4 << 20
	// Larger ones, up to roomFor, are held there while they add up to at most largeBodies.
	roomFor, largeBodies = 32 << 20, 96 << 20
)

// A room is where a store's bodies lie: in memory, or in temporary files.
type room struct {
	dir string
	// large adds up the bodies in memory that are larger than inMemory.
	large atomic.Int64
	// spare has bodies to use again, by the bit length of their size.
	spare [24]sync.Pool
}

// A body is an object's whole content with random access, as a delta needs of
// its base. One that does not fit in memory lies in a file with no name.
type body struct {
	size   int64
	memory []byte
	file   *os.File
	// counted is the room in whose sum it counts, if any.
	counted *room
}

func (r *room) newBody(size int64) (*body, error) {
	if size <= inMemory {
		class := bits.Len64(uint64(size))
		if spare, ok := r.spare[class].Get().(*body); ok {
			spare.size, spare.memory = size, spare.memory[:0]
			return spare, nil
		}
		return &body{size: size, memory: make([]byte, 0, 1<<class)}, nil
	}
	if size <= roomFor {
		if r.large.Add(size) <= largeBodies {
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

// recycle is release for a body that nothing refers to any more.
func (r *room) recycle(b *body) {
	if b.release(); b.size <= inMemory {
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
		b.counted, b.memory = nil, nil
	}
}
