package object

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/zlib"
)

const (
	packHeaderSize = 12

	offsetDelta Kind = 6
	idDelta     Kind = 7
)

func packHeader(count int) []byte {
	return binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(count))
}

func readPackHeader(r io.Reader, header *[packHeaderSize]byte) (count int64, err error) {
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, noEOF(err)
	}
	if string(header[:8]) != string(packHeader(0)[:8]) {
		return 0, corrupt("not a version 2 pack")
	}
	return int64(binary.BigEndian.Uint32(header[8:])), nil
}

// entryHeader is what precedes an entry's compressed data in a pack.
type entryHeader struct {
	kind       Kind
	size       int64 // of the data once inflated; for a delta, of its instructions
	baseOffset int64
	baseID     ID
}

func (h entryHeader) isDelta() bool { return h.kind == offsetDelta || h.kind == idDelta }

// readEntryHeader reads the header of the entry at offset.
func readEntryHeader(r *bufio.Reader, offset int64, hash Hash) (entryHeader, error) {
	b, err := r.ReadByte()
	h := entryHeader{kind: Kind(b >> 4 & 7), size: int64(b & 15)}
	for shift := 4; err == nil && b&0x80 != 0; shift += 7 {
		if shift > 53 {
			return h, corrupt("an object's size overflows")
		}
		b, err = r.ReadByte()
		h.size |= int64(b&0x7f) << shift
	}
	if err != nil {
		return h, noEOF(err)
	}
	switch h.kind {
	case Commit, Tree, Blob, Tag:
	case offsetDelta:
		distance, err := readOffset(r)
		if err != nil {
			return h, err
		}
		if h.baseOffset = offset - distance; distance == 0 || h.baseOffset < packHeaderSize {
			return h, corrupt("a delta's base lies outside the pack")
		}
	case idDelta:
		raw, err := r.Peek(hash.Size())
		if err != nil {
			return h, noEOF(err)
		}
		h.baseID = NewID(raw)
		_, _ = r.Discard(len(raw))
	default:
		return h, corrupt("an object of type %d", h.kind)
	}
	return h, nil
}

// readOffset reads git's big-endian variable-length number.
func readOffset(r io.ByteReader) (int64, error) {
	var n int64
	for range 8 {
		b, err := r.ReadByte()
		if err != nil {
			return 0, noEOF(err)
		}
		n |= int64(b & 0x7f)
		if b&0x80 == 0 {
			return n, nil
		}
		n = (n + 1) << 7
	}
	return 0, corrupt("an offset overflows")
}

func encodeEntryHeader(kind Kind, size int64) []byte {
	first := byte(kind)<<4 | byte(size&15)
	if size <= 15 {
		return []byte{first}
	}
	return binary.AppendUvarint([]byte{first | 0x80}, uint64(size>>4))
}

// appendOffset reverses readOffset.
func appendOffset(b []byte, n int64) []byte {
	start := len(b)
	b = append(b, byte(n&0x7f))
	for n > 0x7f {
		n = n>>7 - 1
		b = append(b, byte(n)|0x80)
	}
	slices.Reverse(b[start:])
	return b
}

// An entryWriter writes whole objects as pack entries, without compression. The connection compresses better, and
// on disk speed matters more than size.
type entryWriter struct{ zlib *zlib.Writer }

func (e *entryWriter) write(w io.Writer, kind Kind, size int64, content io.Reader) error {
	if _, err := w.Write(encodeEntryHeader(kind, size)); err != nil {
		return err
	}
	if e.zlib == nil {
		e.zlib, _ = zlib.NewWriterLevel(w, zlib.NoCompression)
	} else {
		e.zlib.Reset(w)
	}
	if err := copyExactly(e.zlib, content, size); err != nil {
		return err
	}
	return e.zlib.Close()
}

// WritePack streams a pack of the given objects.
func WritePack(w io.Writer, hash Hash, from Source, ids []ID) error {
	return hash.Summed(w, func(w io.Writer) error {
		out := bufio.NewWriterSize(w, 64<<10)
		_, _ = out.Write(packHeader(len(ids)))
		var entries entryWriter
		for _, id := range ids {
			r, err := from.Open(id)
			if err != nil {
				return err
			}
			if err := errors.Join(entries.write(out, r.Kind, r.Size, r), r.Close()); err != nil {
				return err
			}
		}
		return out.Flush()
	})
}

// Summed calls write, and then appends the checksum of what it wrote, as git does at the end of its files.
func (h Hash) Summed(w io.Writer, write func(io.Writer) error) error {
	digest := h.digest()
	if err := write(io.MultiWriter(w, digest)); err != nil {
		return err
	}
	_, err := w.Write(digest.Sum(nil))
	return err
}
