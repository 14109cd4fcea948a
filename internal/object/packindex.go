package object

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
)

const (
	packIndexMagic = "\xfftOc\x00\x00\x00\x02"
	fanoutEnd      = len(packIndexMagic) + 256*4
	largeOffset    = 1 << 31
)

// indexRow is one row of a pack's index.
type indexRow struct {
	id     ID
	offset int64
	crc    uint32
}

// packIndex reads a version 2 index in place.
type packIndex struct {
	hash                            Hash
	count                           int
	fanout, ids, crcs, offsets, big []byte
}

func parsePackIndex(data []byte, hash Hash) (packIndex, error) {
	if len(data) < fanoutEnd+2*hash.Size() || string(data[:len(packIndexMagic)]) != packIndexMagic {
		return packIndex{}, corrupt("not a version 2 pack index")
	}
	x := packIndex{hash: hash, fanout: data[len(packIndexMagic):fanoutEnd]}
	for first := range 256 {
		if x.upTo(first) < x.count {
			return x, corrupt("a pack index is out of order")
		}
		x.count = x.upTo(first)
	}
	rows := data[fanoutEnd : len(data)-2*hash.Size()]
	if len(rows)/(hash.Size()+8) < x.count {
		return x, corrupt("a pack index is cut short")
	}
	x.ids = rows[:x.count*hash.Size()]
	x.crcs = rows[x.count*hash.Size():]
	rows = rows[x.count*(hash.Size()+4):]
	x.offsets = rows[:x.count*4]
	x.big = rows[x.count*4:]
	return x, nil
}

// upTo counts the ids whose first byte is at most first.
func (x packIndex) upTo(first int) int {
	if first < 0 {
		return 0
	}
	return int(binary.BigEndian.Uint32(x.fanout[first*4:]))
}

func (x packIndex) rawID(row int) []byte { return x.ids[row*x.hash.Size():][:x.hash.Size()] }

func (x packIndex) crc(row int) uint32 { return binary.BigEndian.Uint32(x.crcs[row*4:]) }

// offset returns where a row's entry starts, or -1 if the index is damaged.
func (x packIndex) offset(row int) int64 {
	offset := int64(binary.BigEndian.Uint32(x.offsets[row*4:]))
	if offset < largeOffset {
		return offset
	}
	if at := (offset - largeOffset) * 8; at+8 <= int64(len(x.big)) {
		return int64(binary.BigEndian.Uint64(x.big[at:]))
	}
	return -1
}

func (x packIndex) find(id ID) (offset int64, ok bool) {
	want := id.sum[:id.hash]
	low, high := x.upTo(int(id.sum[0])-1), x.upTo(int(id.sum[0]))
	row, ok := sort.Find(high-low, func(i int) int { return bytes.Compare(want, x.rawID(low+i)) })
	if !ok {
		return 0, false
	}
	offset = x.offset(low + row)
	return offset, offset >= packHeaderSize
}

// encodePackIndex sorts rows by id and returns the index of their pack.
func encodePackIndex(rows []indexRow, packSum []byte, hash Hash) []byte {
	slices.SortFunc(rows, func(a, b indexRow) int { return a.id.Compare(b.id) })
	out := append(make([]byte, 0, fanoutEnd+len(rows)*(hash.Size()+8)+2*hash.Size()), packIndexMagic...)
	for first, seen := 0, 0; first < 256; first++ {
		for seen < len(rows) && int(rows[seen].id.sum[0]) == first {
			seen++
		}
		out = binary.BigEndian.AppendUint32(out, uint32(seen))
	}
	for _, row := range rows {
		out = row.id.Append(out)
	}
	for _, row := range rows {
		out = binary.BigEndian.AppendUint32(out, row.crc)
	}
	var big []byte
	for _, row := range rows {
		offset := row.offset
		if offset >= largeOffset {
			offset = largeOffset + int64(len(big)/8)
			big = binary.BigEndian.AppendUint64(big, uint64(row.offset))
		}
		out = binary.BigEndian.AppendUint32(out, uint32(offset))
	}
	return hash.appendChecksum(append(append(out, big...), packSum...))
}

func (h Hash) appendChecksum(data []byte) []byte {
	digest := h.digest()
	digest.Write(data)
	return digest.Sum(data)
}
