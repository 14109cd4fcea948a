package object

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"hash/crc32"
	"io"
	"slices"
)

// Repack streams a pack of ids, which must be distinct. It copies entries unchanged from the store's packs, which
// is much faster than asking git. The objects that it does not copy are passed to packRest, which must write a
// self-contained pack of them. Those are loose objects, objects in a pack of which little is wanted, and deltas
// whose base was not copied.
func (s *Store) Repack(w io.Writer, ids []ID, packRest func([]ID, io.Writer) error) error {
	byPack := map[*pack]map[int64]ID{}
	for _, id := range ids {
		if p, offset := s.find(id); p != nil {
			if byPack[p] == nil {
				byPack[p] = map[int64]ID{}
			}
			byPack[p][offset] = id
		}
	}
	return s.hash.Summed(w, func(w io.Writer) error {
		r := repacker{out: bufio.NewWriterSize(w, 256<<10), size: packHeaderSize, copied: make(map[ID]int64, len(ids))}
		_, _ = r.out.Write(packHeader(len(ids)))
		for _, p := range s.open() {
			// To find where entries end, all of a pack's offsets must be sorted. That only pays if much of it is
			// wanted.
			if wanted := byPack[p]; len(wanted) > p.index.count/4 {
				if err := r.copyFrom(p, wanted); err != nil {
					return err
				}
			}
		}
		if rest := slices.DeleteFunc(slices.Clone(ids), func(id ID) bool { return r.copied[id] != 0 }); len(rest) > 0 {
			entries := &bareEntries{out: r.out, header: packHeader(len(rest)), trailer: s.hash.Size()}
			if err := packRest(rest, entries); err != nil {
				return err
			}
		}
		return r.out.Flush()
	})
}

type repacker struct {
	out  *bufio.Writer
	size int64
	// copied has where each object starts in the new pack.
	copied map[ID]int64
}

// copyFrom copies the entries at wanted's offsets, where it can.
func (r *repacker) copyFrom(p *pack, wanted map[int64]ID) error {
	rows := append(make([]indexRow, 0, p.index.count+1), indexRow{offset: p.size - int64(p.hash.Size())})
	for row := range p.index.count {
		rows = append(rows, indexRow{offset: p.index.offset(row), crc: p.index.crc(row)})
	}
	slices.SortFunc(rows, func(a, b indexRow) int { return cmp.Compare(a.offset, b.offset) })
	file := io.NewSectionReader(p.file, 0, p.size)
	in := bufio.NewReaderSize(file, 256<<10)
	position := func() int64 {
		read, _ := file.Seek(0, io.SeekCurrent)
		return read - int64(in.Buffered())
	}
	for i, row := range rows[:len(rows)-1] {
		id, ok := wanted[row.offset]
		if !ok {
			continue
		}
		if gap := row.offset - position(); gap >= 0 && gap <= int64(in.Buffered()) {
			_, _ = in.Discard(int(gap))
		} else {
			_, _ = file.Seek(row.offset, io.SeekStart)
			in.Reset(file)
		}
		var raw [64]byte // more than any header
		peeked, _ := in.Peek(len(raw))
		copy(raw[:], peeked)
		header, err := readEntryHeader(in, row.offset, p.hash)
		if err != nil {
			return err
		}
		encoded := encodeEntryHeader(header.kind, header.size)
		if header.isDelta() {
			base := r.copied[cmp.Or(wanted[header.baseOffset], header.baseID)]
			if base == 0 {
				continue
			}
			encoded = appendOffset(encodeEntryHeader(offsetDelta, header.size), r.size-base)
		}
		crc, size := crc32.NewIEEE(), rows[i+1].offset-position()
		_, _ = crc.Write(raw[:position()-row.offset])
		_, _ = r.out.Write(encoded)
		if err := copyExactly(io.MultiWriter(r.out, crc), in, size); err != nil {
			return err
		} else if crc.Sum32() != row.crc {
			return corrupt("object %s is damaged in %s.pack; `git fsck` says more", id, p.name)
		}
		r.copied[id] = r.size
		r.size += int64(len(encoded)) + size
	}
	return nil
}

// bareEntries passes on only the entries of a pack. It checks and drops the header, and drops the trailer.
type bareEntries struct {
	out          io.Writer
	header, held []byte
	trailer      int
}

func (b *bareEntries) Write(p []byte) (int, error) {
	n := min(len(p), len(b.header))
	if !bytes.Equal(p[:n], b.header[:n]) {
		return 0, errors.New("git packed other objects than it was asked to")
	}
	b.header = b.header[n:]
	b.held = append(b.held, p[n:]...)
	ready := max(len(b.held)-b.trailer, 0)
	_, err := b.out.Write(b.held[:ready])
	b.held = b.held[:copy(b.held, b.held[ready:])]
	return len(p), err
}
