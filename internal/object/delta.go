package object

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

// maxDeltaResult bounds what a few bytes of delta can make ferry write. Git
// makes no deltas of files past 512 MiB unless it is configured to.
const maxDeltaResult = 4 << 30

// maxDeltaDepth is the longest chain of deltas that git writes.
const maxDeltaDepth = 4095

// applyDelta builds the object that instructions describe in terms of base.
func applyDelta(base *body, instructions io.Reader, pool *bodyPool) (*body, error) {
	delta := bufio.NewReaderSize(instructions, 512)
	baseSize, err := binary.ReadUvarint(delta)
	size, sizeErr := binary.ReadUvarint(delta)
	if errors.Join(err, sizeErr) != nil || baseSize != uint64(base.size) || size > maxDeltaResult {
		return nil, corrupt("a delta does not fit its base")
	}
	out, err := pool.newBody(int64(size))
	if err != nil {
		return nil, err
	}
	var to io.Writer = out
	flush := func() error { return nil }
	if out.file != nil {
		// Most instructions copy only a few bytes, so writes to a file are buffered.
		buffered := bufio.NewWriterSize(out.file, 256<<10)
		to = buffered
		flush = buffered.Flush
	}
	for left := out.size; left > 0 && err == nil; {
		var written int64
		written, err = deltaStep(to, base, delta, left)
		left -= written
	}
	if err == nil {
		err = flush()
	}
	if err != nil {
		out.release()
		return nil, noEOF(err)
	}
	return out, nil
}

// deltaStep carries out one instruction, which may write at most limit bytes.
func deltaStep(out io.Writer, base *body, delta *bufio.Reader, limit int64) (int64, error) {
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
