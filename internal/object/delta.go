package object

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// inMemory is the size up to which an object is held whole in memory.
const inMemory = 4 << 20

// maxDeltaResult bounds what a few bytes of delta can make ferry write. Git
// makes no deltas of files past 512 MiB unless it is configured to.
const maxDeltaResult = 4 << 30

// maxDeltaDepth is the longest chain of deltas that git writes.
const maxDeltaDepth = 4095

// A body is an object's whole content with random access, as a delta needs of
// its base. A large one lies in a temporary file with no name.
type body struct {
	size   int64
	memory []byte
	file   *os.File
}

func newBody(size int64, spillDir string) (*body, error) {
	if size <= inMemory {
		return &body{size: size, memory: make([]byte, 0, size)}, nil
	}
	file, err := os.CreateTemp(spillDir, tempPrefix)
	if err != nil {
		return nil, err
	}
	return &body{size: size, file: file}, os.Remove(file.Name())
}

func readBody(r io.Reader, size int64, spillDir string) (*body, error) {
	b, err := newBody(size, spillDir)
	if err != nil {
		return nil, err
	}
	if b.file == nil {
		b.memory = b.memory[:size]
		_, err = io.ReadFull(r, b.memory)
	} else {
		err = copyExactly(b.file, r, size)
	}
	if err != nil {
		b.release()
		return nil, noEOF(err)
	}
	return b, nil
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
	}
}

// applyDelta builds the object that instructions describe in terms of base.
func applyDelta(base *body, instructions io.Reader, spillDir string) (*body, error) {
	delta := bufio.NewReaderSize(instructions, 512)
	baseSize, err := binary.ReadUvarint(delta)
	size, sizeErr := binary.ReadUvarint(delta)
	if errors.Join(err, sizeErr) != nil || baseSize != uint64(base.size) || size > maxDeltaResult {
		return nil, corrupt("a delta does not fit its base")
	}
	out, err := newBody(int64(size), spillDir)
	if err != nil {
		return nil, err
	}
	for left := out.size; left > 0; {
		n, err := deltaStep(out, base, delta, left)
		if err != nil {
			out.release()
			return nil, noEOF(err)
		}
		left -= n
	}
	return out, nil
}

// deltaStep carries out one instruction, which may write at most limit bytes.
func deltaStep(out, base *body, delta *bufio.Reader, limit int64) (int64, error) {
	op, err := delta.ReadByte()
	if err != nil {
		return 0, err
	}
	if op&0x80 == 0 {
		if op == 0 || int64(op) > limit {
			return 0, corrupt("a delta inserts too much")
		}
		return int64(op), copyExactly(out, delta, int64(op))
	}
	// The low seven bits say which bytes of a 32-bit offset and a 24-bit size follow.
	var operands int64
	for bit := range 7 {
		if op&(1<<bit) != 0 {
			b, err := delta.ReadByte()
			if err != nil {
				return 0, err
			}
			operands |= int64(b) << (8 * bit)
		}
	}
	offset, size := operands&0xffffffff, operands>>32
	if size == 0 {
		size = 0x10000
	}
	if size > limit || offset+size > base.size {
		return 0, corrupt("a delta copies from outside its base")
	}
	return size, base.copyTo(out, offset, size)
}
