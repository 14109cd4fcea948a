package object

import (
	"bufio"
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// PackInfo describes one of a store's packs.
type PackInfo struct {
	// Name is that of its two files, less ".pack" or ".idx".
	Name string
	Size int64
}

// List describes the packs that the store has open.
func (s *Store) List() (list []PackInfo) {
	for _, p := range s.open() {
		list = append(list, PackInfo{p.name, p.size})
	}
	return list
}

// Refresh catches up with packs that other processes have added, replaced or removed.
func (s *Store) Refresh() {
	before := s.open()
	s.loadPacks()
	var stale []*pack
	for _, p := range before {
		opened, _ := p.file.Stat()
		current, _ := s.root.Stat("pack/" + p.name + ".pack")
		if opened == nil || current == nil || !os.SameFile(opened, current) {
			stale = append(stale, p)
		}
	}
	if len(stale) > 0 {
		s.retire(stale)
		s.loadPacks()
	}
}

func (s *Store) named(name string) (*pack, error) {
	for _, p := range s.open() {
		if p.name == name {
			return p, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
}

// Within returns a function that reports whether one of the named packs lists an object.
func (s *Store) Within(names []string) func(ID) bool {
	packs := slices.DeleteFunc(slices.Clone(s.open()), func(p *pack) bool { return !slices.Contains(names, p.name) })
	return func(id ID) bool {
		return slices.ContainsFunc(packs, func(p *pack) bool {
			_, found := p.index.find(id)
			return found
		})
	}
}

// Merge replaces the named packs with one that has all their objects, and returns its name.
func (s *Store) Merge(names []string) (string, error) {
	batch := s.NewBatch()
	defer batch.Discard()
	var parts []*pack
	for _, name := range names {
		p, err := s.named(name)
		if err != nil {
			return "", err
		}
		if err := batch.merge(p); err != nil {
			return "", err
		}
		parts = append(parts, p)
	}
	merged, err := batch.CommitPack()
	if err != nil {
		return "", err
	}
	return merged, s.replace(slices.DeleteFunc(parts, func(p *pack) bool { return p.name == merged }), batch)
}

// Split replaces a pack with some that hold only objects which wanted accepts,
// and others that hold the rest. Each stands alone, so none has an object of the
// other sort as the base of a delta. A pack of one sort stays as it is.
//
// A large pack becomes several of each sort, so that the next Split rewrites less.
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
	// filling has, for each sort of object, the part that takes the next whole one.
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
	rows := make([]located, p.index.count)
	for row := range rows {
		rows[row] = located{id: NewID(p.index.rawID(row)), offset: p.index.offset(row), crc: p.index.crc(row)}
	}
	slices.SortFunc(rows, func(a, b located) int { return cmp.Compare(a.offset, b.offset) })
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

// copyEntry copies the compressed data as it is. A delta goes where its base
// went, or is expanded if that is of the other sort.
func (s *splitter) copyEntry(row located, entry *bufio.Reader, wanted bool) error {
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
		encoded = appendEntryHeader(nil, header.kind, header.size)
	case base.part != nil && base.part.wanted == wanted:
		to = base.part
		encoded = appendOffset(appendEntryHeader(nil, offsetDelta, header.size), to.size-base.offset)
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
	to.rows = append(to.rows, located{id: row.id, offset: to.size})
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

// Share gives the object folder dir the named pack too, as hard links, or as
// copies if it lies on another volume. It does nothing if dir has the pack already.
func (s *Store) Share(name, dir string) error {
	for _, suffix := range packSuffixes {
		source := filepath.Join(s.dir, "pack", name+suffix)
		target := filepath.Join(dir, "pack", name+suffix)
		want, err := os.Stat(source)
		if err != nil {
			return err
		}
		if has, err := os.Stat(target); err == nil && has.Size() == want.Size() && has.ModTime().Equal(want.ModTime()) {
			continue
		}
		_ = os.Remove(target) // if it stays, what follows fails
		if os.Link(source, target) == nil {
			continue
		}
		if err := copyFile(source, target); err != nil {
			return err
		}
		if err := os.Chtimes(target, want.ModTime(), want.ModTime()); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(source, target string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	if _, err := io.Copy(to, from); err != nil {
		_ = to.Close()
		return err
	}
	return to.Close()
}
