package mask

import "encoding/binary"

// A textSet finds any of many texts in one pass. It looks texts up by their
// first four bytes, so its speed does not depend on how many there are.
type textSet struct {
	// mayStart is a quick filter: it is true for the slot of each text's first four bytes.
	mayStart *[1 << 16]bool
	byStart  map[uint32][]string
	longest  int
}

const startBytes = 4

func newTextSet() *textSet { return &textSet{byStart: map[uint32][]string{}} }

func slot(start uint32) uint32 { return start * 0x9e3779b1 >> 16 }

// add ignores a text of under four bytes, which would be found everywhere.
func (s *textSet) add(text string) {
	if len(text) < startBytes {
		return
	}
	if s.mayStart == nil {
		s.mayStart = new([1 << 16]bool)
	}
	start := binary.LittleEndian.Uint32([]byte(text))
	s.mayStart[slot(start)] = true
	s.byStart[start] = append(s.byStart[start], text)
	s.longest = max(s.longest, len(text))
}

// each calls found for every place where a text stands, overlapping ones too.
func (s *textSet) each(content []byte, found func(at int, text string)) {
	mayStart := s.mayStart
	if mayStart == nil {
		return
	}
	for at := 0; at+startBytes <= len(content); at++ {
		start := binary.LittleEndian.Uint32(content[at:])
		if !mayStart[slot(start)] {
			continue
		}
		for _, text := range s.byStart[start] {
			if end := at + len(text); end <= len(content) && string(content[at:end]) == text {
				found(at, text)
			}
		}
	}
}
