package tree

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/heap"
	"github.com/ferry/ferry/internal/object"
)

// Key names a manifest by its content. The zero Key names the empty manifest.
type Key [sha256.Size]byte

func (k Key) String() string { return hex.EncodeToString(k[:]) }

// Key returns m's name.
func (m Manifest) Key() (key Key) {
	if len(m) == 0 {
		return key
	}
	digest, buffer := sha256.New(), make([]byte, 0, 40<<10)
	for i := range m {
		buffer = m[i].append(buffer)
		if len(buffer) > 32<<10 {
			digest.Write(buffer)
			buffer = buffer[:0]
		}
	}
	digest.Write(buffer)
	return Key(digest.Sum(nil))
}

func (e *Entry) append(b []byte) []byte {
	b = append(binary.AppendUvarint(appendText(b, e.Path), uint64(e.Mode)), e.Flags)
	return binary.AppendUvarint(appendID(b, e.ID), uint64(e.Size))
}

func appendText[Text string | []byte](b []byte, text Text) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendID(b []byte, id object.ID) []byte { return id.Append(append(b, byte(id.Hash()))) }

// Append encodes p: a count, then for each entry its path, mode, flags, id and size.
func (p Patch) Append(b []byte) []byte {
	b = binary.AppendUvarint(append(heap.Make[byte](0, len(b)+len(p)*80), b...), uint64(len(p)))
	for i := range p {
		b = p[i].append(b)
	}
	return b
}

var errMalformed = errors.New("a malformed list of files")

// ParsePatch reverses Append for at most limit entries. It checks their order,
// not their paths. The paths share data's memory.
func ParsePatch(data string, limit int) (Patch, error) {
	in := decoder{data: data}
	count := in.number()
	if count > uint64(limit) {
		return nil, fmt.Errorf("a list of %d files is over the limit of %d", count, limit)
	}
	if count > uint64(len(data)) {
		return nil, errMalformed
	}
	patch := Patch(heap.Make[Entry](int(count), int(count)))
	for i := range patch {
		e := &patch[i]
		in.entry(e)
		if in.failed || i > 0 && patch[i-1].Path >= e.Path {
			return nil, errMalformed
		}
	}
	if in.failed || in.data != "" {
		return nil, errMalformed
	}
	return patch, nil
}

// A decoder reads from data until it runs out, then yields zeros and sets failed.
type decoder struct {
	data   string
	failed bool
}

func (d *decoder) entry(e *Entry) {
	e.Path = d.text(d.number())
	mode := d.number()
	e.Mode = object.Mode(mode)
	e.Flags = d.byte()
	d.id(&e.ID)
	e.Size = int64(d.number())
	d.failed = d.failed || mode > 0o177777 || e.Size < 0
}

func (d *decoder) text(size uint64) (text string) {
	if size > uint64(len(d.data)) {
		d.failed = true
		return ""
	}
	text = d.data[:size]
	d.data = d.data[size:]
	return text
}

func (d *decoder) byte() byte {
	if text := d.text(1); text != "" {
		return text[0]
	}
	return 0
}

func (d *decoder) number() (n uint64) {
	for i := range min(len(d.data), binary.MaxVarintLen64) {
		b := d.data[i]
		n |= uint64(b&0x7f) << (7 * i)
		if b < 0x80 {
			d.data = d.data[i+1:]
			return n
		}
	}
	d.failed = true
	return 0
}

func (d *decoder) id(into *object.ID) {
	raw := d.text(uint64(d.byte()))
	*into = object.NewID(raw)
	d.failed = d.failed || into.IsZero() && raw != ""
}

// fixed reads a number of eight bytes. Timestamps are so large that a varint would be no shorter.
func (d *decoder) fixed() uint64 {
	if text := d.text(8); text != "" {
		return binary.LittleEndian.Uint64([]byte(text))
	}
	return 0
}
