package object

import (
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"strings"

	"github.com/ferry/ferry/internal/heap"
)

// IndexFlags are the stage and the flags of an entry in git's index.
type IndexFlags uint8

// The low two bits of IndexFlags are the merge stage.
const (
	StageMask       IndexFlags = 3
	AssumeUnchanged IndexFlags = 1 << 2
	SkipWorktree    IndexFlags = 1 << 3
	IntentToAdd     IndexFlags = 1 << 4
)

// IndexStat is what git's index remembers of a file, each field cut to 32 bits.
type IndexStat struct {
	CtimeSec, CtimeNsec, MtimeSec, MtimeNsec, Dev, Ino, UID, GID, Size uint32
}

// IndexEntry is one entry of git's index.
type IndexEntry struct {
	Path  string
	Mode  Mode
	Stat  IndexStat
	Flags IndexFlags
	ID    ID
}

// ErrIndexNeedsGit is the error for an index that cannot be understood alone:
// a split one, a sparse one, or one of a later version.
var ErrIndexNeedsGit = errors.New("only git can read this index")

const (
	indexStatSize = 40

	assumeValidBit  = 0x8000
	extendedBit     = 0x4000
	nameLengthMask  = 0x0fff
	skipWorktreeBit = 0x4000
	intentToAddBit  = 0x2000
)

// IndexFlagsOf converts the two flag words of an entry as git stores them.
func IndexFlagsOf(basic, extended uint16) IndexFlags {
	flags := IndexFlags(basic>>12) & StageMask
	if basic&assumeValidBit != 0 {
		flags |= AssumeUnchanged
	}
	if extended&skipWorktreeBit != 0 {
		flags |= SkipWorktree
	}
	if extended&intentToAddBit != 0 {
		flags |= IntentToAdd
	}
	return flags
}

func be16(s string) uint16 { return uint16(s[0])<<8 | uint16(s[1]) }

func be32(s string) uint32 { return uint32(be16(s))<<16 | uint32(be16(s[2:])) }

// ParseIndex reads an index of version 2, 3 or 4. Paths share data's memory.
func ParseIndex(data string, hash Hash) ([]IndexEntry, error) {
	if len(data) < 12+hash.Size() || data[:4] != "DIRC" {
		return nil, corrupt("not a git index")
	}
	version := be32(data[4:])
	count := int(be32(data[8:]))
	rest := data[12 : len(data)-hash.Size()]
	if version < 2 || version > 4 {
		return nil, ErrIndexNeedsGit
	}
	if count > len(rest)/(indexStatSize+hash.Size()) {
		return nil, corrupt("the index is cut short")
	}
	entries, previous := heap.Make[IndexEntry](count, count), ""
	for i := range entries {
		size := entries[i].parse(rest, hash, version, previous)
		if size < 0 {
			return nil, corrupt("the index has a malformed entry")
		}
		rest = rest[size:]
		previous = entries[i].Path
	}
	for len(rest) >= 8 {
		// An extension whose name is not in capitals changes what the entries mean.
		if rest[0] < 'A' || rest[0] > 'Z' {
			return nil, ErrIndexNeedsGit
		}
		rest = rest[min(8+int(be32(rest[4:])), len(rest)):]
	}
	return entries, nil
}

// parse returns the entry's size in data, or -1 if it is malformed.
func (e *IndexEntry) parse(data string, hash Hash, version uint32, previous string) int {
	at := indexStatSize + hash.Size() + 2
	if len(data) < at+2 {
		return -1
	}
	e.Stat = IndexStat{
		be32(data), be32(data[4:]), be32(data[8:]), be32(data[12:]), be32(data[16:]), be32(data[20:]),
		be32(data[28:]), be32(data[32:]), be32(data[36:]),
	}
	e.Mode = Mode(be32(data[24:]))
	e.ID = NewID(data[indexStatSize : at-2])
	basic, extended := be16(data[at-2:]), uint16(0)
	if basic&extendedBit != 0 {
		extended = be16(data[at:])
		at += 2
	}
	e.Flags = IndexFlagsOf(basic, extended)
	prefix := ""
	if version == 4 {
		rest := strings.NewReader(data[at:])
		strip, err := readOffset(rest)
		if err != nil || strip > int64(len(previous)) {
			return -1
		}
		prefix = previous[:len(previous)-int(strip)]
		at = len(data) - rest.Len()
	}
	length := strings.IndexByte(data[at:], 0)
	if length < 0 {
		return -1
	}
	e.Path = prefix + data[at:at+length]
	if version == 4 {
		return at + length + 1
	}
	if padded := (at + length + 8) &^ 7; padded <= len(data) {
		return padded
	}
	return -1
}

// WriteIndex writes an index without its trailing checksum. entries must yield count entries in path order, and
// flags must be the union of their flags.
func WriteIndex(w io.Writer, count int, flags IndexFlags, entries iter.Seq[*IndexEntry]) error {
	const chunk = 64 << 10
	version := uint32(2)
	if flags&(SkipWorktree|IntentToAdd) != 0 {
		version = 3
	}
	out := append(make([]byte, 0, min(chunk, count*128)+1024), "DIRC"...)
	out = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(out, version), uint32(count))
	for e := range entries {
		out = e.append(out)
		if len(out) >= chunk {
			if _, err := w.Write(out); err != nil {
				return err
			}
			out = out[:0]
		}
	}
	_, err := w.Write(out)
	return err
}

func (e *IndexEntry) append(out []byte) []byte {
	start, s := len(out), &e.Stat
	fields := [...]uint32{s.CtimeSec, s.CtimeNsec, s.MtimeSec, s.MtimeNsec, s.Dev, s.Ino, uint32(e.Mode), s.UID, s.GID, s.Size}
	for _, field := range fields {
		out = binary.BigEndian.AppendUint32(out, field)
	}
	basic := uint16(e.Flags&StageMask)<<12 | uint16(min(len(e.Path), nameLengthMask))
	extended := uint16(0)
	if e.Flags&AssumeUnchanged != 0 {
		basic |= assumeValidBit
	}
	if e.Flags&SkipWorktree != 0 {
		extended |= skipWorktreeBit
	}
	if e.Flags&IntentToAdd != 0 {
		extended |= intentToAddBit
	}
	out = e.ID.Append(out)
	if extended == 0 {
		out = binary.BigEndian.AppendUint16(out, basic)
	} else {
		out = binary.BigEndian.AppendUint32(out, uint32(basic|extendedBit)<<16|uint32(extended))
	}
	out = append(out, e.Path...)
	return append(out, "\x00\x00\x00\x00\x00\x00\x00\x00"[(len(out)-start)%8:]...)
}
