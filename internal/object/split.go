package object

import (
	"bufio"
	"cmp"
	"hash/crc32"
	"io"
	"slices"
)

// Split replaces a pack with two groups of packs: in holds the objects that wanted accepts, and out holds the
// rest. Each new pack is self-contained, so no delta has its base in another pack. A pack whose objects all belong
// to one group stays as it is.
//
// A large pack becomes several in each group, so that the next Split rewrites less.
func (s *Store) Split(name string, wanted func(ID) bool) (in, out []string, err error) {
	p, err := s.named(name)
	if err != nil {
		return nil, nil, err
	}
	count := 0
	for row := range p.index.count {
		if wanted(NewID(p.index.rawID(row))) {
			count++
		}
	}
	switch count {
	case 0:
		return nil, []string{name}, nil
	case p.index.count:
		return []string{name}, nil, nil
	}
	const smallestPart, mostParts = 8 << 20, 16
	split := splitter{
		store: s, from: p, partSize: max(smallestPart, p.size/mostParts),
		filling: map[bool]*part{}, placed: make(map[int64]placement, p.index.count),
	}
	defer split.discard()
	if err := split.copyAll(wanted); err != nil {
		return nil, nil, s.noteDamage(p, err)
	}
	for _, part := range split.parts {
		name, err := part.CommitPack()
		if err != nil {
			return nil, nil, err
		}
		if part.wanted {
			in = append(in, name)
		} else {
			out = append(out, name)
		}
	}
	return in, out, s.replace([]*pack{p}, s.NewBatch())
}

// A splitter copies the entries of one pack into several.
type splitter struct {
	store    *Store
	from     *pack
	partSize int64
	parts    []*part
	// filling holds, for wanted and for unwanted objects, the part that takes the next one that is not a delta.
	filling map[bool]*part
	// placed says, by an entry's old offset, where it went.
	placed map[int64]placement
}

type part struct {
	*Batch
	wanted bool
}

type placement struct {
	part   *part
	offset int64
}

func (s *splitter) discard() {
	for _, part := range s.parts {
		part.Discard()
	}
}

func (s *splitter) copyAll(wanted func(ID) bool) error {
	p := s.from
	rows := make([]indexRow, p.index.count)
	for row := range rows {
		rows[row] = indexRow{id: NewID(p.index.rawID(row)), offset: p.index.offset(row), crc: p.index.crc(row)}
	}
	slices.SortFunc(rows, func(a, b indexRow) int { return cmp.Compare(a.offset, b.offset) })
	in := bufio.NewReaderSize(nil, 64<<10)
	for i, row := range rows {
		end := p.size - int64(p.hash.Size())
		if i+1 < len(rows) {
			end = rows[i+1].offset
		}
		entry := io.NewSectionReader(p.file, row.offset, end-row.offset)
		crc := crc32.NewIEEE()
		in.Reset(io.TeeReader(entry, crc))
		if err := s.copyEntry(row, in, wanted(row.id)); err != nil {
			return err
		}
		if _, err := in.WriteTo(io.Discard); err != nil {
			return err
		}
		if crc.Sum32() != row.crc {
			return corrupt("object %s is damaged in %s", row.id, p.name)
		}
	}
	return nil
}

// copyEntry copies an entry's compressed data unchanged. A delta goes into the same part as its base, or is
// expanded if its base belongs to the other group.
func (s *splitter) copyEntry(row indexRow, entry *bufio.Reader, wanted bool) error {
	header, err := readEntryHeader(entry, row.offset, s.from.hash)
	if err != nil {
		return err
	}
	if header.kind == idDelta {
		header.baseOffset, _ = s.from.index.find(header.baseID)
	}
	var to *part
	var encoded []byte
	switch base := s.placed[header.baseOffset]; {
	case !header.isDelta():
		to = s.partFor(wanted)
		encoded = encodeEntryHeader(header.kind, header.size)
	case base.part != nil && base.part.wanted == wanted:
		to = base.part
		encoded = appendOffset(encodeEntryHeader(offsetDelta, header.size), to.size-base.offset)
	default:
		to = s.partFor(wanted)
	}
	if err := to.begin(); err != nil {
		return err
	}
	s.placed[row.offset] = placement{to, to.size}
	if encoded == nil {
		return to.copy(s.from, row.id)
	}
	to.rows = append(to.rows, indexRow{id: row.id, offset: to.size})
	out := (*batchOutput)(to.Batch)
	if _, err := out.Write(encoded); err != nil {
		return err
	}
	_, err = entry.WriteTo(out)
	return err
}

func (s *splitter) partFor(wanted bool) *part {
	if current := s.filling[wanted]; current == nil || current.size >= s.partSize {
		s.filling[wanted] = &part{s.store.NewBatch(), wanted}
		s.parts = append(s.parts, s.filling[wanted])
	}
	return s.filling[wanted]
}
