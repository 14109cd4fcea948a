package secret

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// A contentRule knows one kind of secret by a mark and what stands around it.
type contentRule struct {
	name string
	// mark is at least three bytes long.
	mark string
	// match returns the secret's own bytes, or nil for a false alarm.
	match func(before, after []byte) []byte
}

// A rule sees at most this much on either side of its mark. It sees the same
// wherever the buffer's borders fall.
const (
	lookBehind = 64
	lookAhead  = 4 << 10
	bufferSize = 128 << 10
)

// A scanner finds marks by their first three bytes, with one table look-up for each byte of input.
type scanner struct {
	filter [1 << filterBits]uint8 // zero, or a position in groups
	groups [][]contentRule
}

const filterBits = 14

// filterSlot hashes the low three bytes of word; the shift in the factor drops the fourth.
func filterSlot(word uint32) uint32 { return word * (0x9e3779 << 8) >> (32 - filterBits) }

var builtInScanner = sync.OnceValue(func() *scanner {
	s := &scanner{groups: make([][]contentRule, 1)}
	for _, rule := range append(keyRules(), tokenRules()...) {
		group := &s.filter[filterSlot(binary.LittleEndian.Uint32([]byte(rule.mark+"\x00")))]
		if *group == 0 {
			*group = uint8(len(s.groups))
			s.groups = append(s.groups, nil)
		}
		s.groups[*group] = append(s.groups[*group], rule)
	}
	return s
})

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// scan returns the first secret in content that does not stand in known too.
func scan(content, known io.Reader) (Verdict, error) {
	var verdict Verdict
	var old map[[sha256.Size]byte]bool
	var knownErr error
	err := builtInScanner().each(content, func(name string, secret []byte, line int) bool {
		if known != nil && old == nil {
			old, knownErr = digests(known)
		}
		if knownErr == nil && old[sha256.Sum256(secret)] {
			return true
		}
		verdict = Verdict{Rule: name, Line: line}
		return false
	})
	return verdict, errors.Join(err, knownErr)
}

func passesScan(content []byte) bool {
	verdict, _ := scan(bytes.NewReader(content), nil) // reading memory cannot fail
	return verdict == Verdict{}
}

// digests lists the secrets in content. Past a bound on memory, the rest count as new.
func digests(content io.Reader) (map[[sha256.Size]byte]bool, error) {
	const most = 1 << 16
	found := map[[sha256.Size]byte]bool{}
	err := builtInScanner().each(content, func(_ string, secret []byte, _ int) bool {
		found[sha256.Sum256(secret)] = true
		return len(found) < most
	})
	return found, err
}

// each calls found for every secret in content, in order, until it returns false.
func (s *scanner) each(content io.Reader, found func(name string, secret []byte, line int) bool) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	text := textReader{source: content}
	line := 1
	for kept, start := 0, 0; ; {
		filled, ended, err := text.fill(buffer[:], kept)
		if err != nil {
			return err
		}
		window, end := buffer[:filled], filled-lookAhead
		if ended {
			end = filled - 3
		}
		counted := start
		for at := s.nextMark(window, start, end); at < end; at = s.nextMark(window, at+1, end) {
			if name, secret := s.matchAt(window, at); secret != nil {
				line += bytes.Count(window[counted:at], []byte{'\n'})
				counted = at
				if !found(name, secret, line) {
					return nil
				}
			}
		}
		if ended {
			return nil
		}
		line += bytes.Count(window[counted:end], []byte{'\n'})
		kept, start = copy(buffer[:], window[end-lookBehind:]), lookBehind
	}
}

// nextMark returns the first place from at on where a mark may start, or one
// not before end. At least three bytes follow end.
func (s *scanner) nextMark(window []byte, at, end int) int {
	filter := &s.filter
	for ; at+8 <= end; at += 6 {
		word := binary.LittleEndian.Uint64(window[at:])
		if filter[filterSlot(uint32(word))]|filter[filterSlot(uint32(word>>8))]|filter[filterSlot(uint32(word>>16))]|
			filter[filterSlot(uint32(word>>24))]|filter[filterSlot(uint32(word>>32))]|filter[filterSlot(uint32(word>>40))] != 0 {
			break
		}
	}
	for at < end && filter[filterSlot(binary.LittleEndian.Uint32(window[at:]))] == 0 {
		at++
	}
	return at
}

func (s *scanner) matchAt(window []byte, at int) (name string, secret []byte) {
	rest := window[at:min(at+lookAhead, len(window))]
	for _, rule := range s.groups[s.filter[filterSlot(binary.LittleEndian.Uint32(rest))]] {
		if startsWith(rest, rule.mark) {
			if secret := rule.match(window[max(0, at-lookBehind):at], rest[len(rule.mark):]); secret != nil {
				return rule.name, secret
			}
		}
	}
	return "", nil
}

func startsWith(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// A textReader passes bytes through, but narrows UTF-16, which Windows tools write.
type textReader struct {
	source        io.Reader
	sniffed, wide bool
}

// fill reads into buffer after its first kept bytes, until it is full or the source ends.
func (t *textReader) fill(buffer []byte, kept int) (filled int, ended bool, err error) {
	for filled = kept; filled < len(buffer) && err == nil; {
		var n int
		n, err = t.source.Read(buffer[filled:])
		from := filled
		if filled += n; !t.sniffed && filled >= 2 {
			t.sniffed, t.wide, from = true, isUTF16(buffer), 0
		}
		if t.wide {
			filled = from + len(narrow(buffer[from:filled]))
		}
	}
	if err == io.EOF {
		return filled, true, nil
	}
	return filled, false, err
}

func isUTF16(text []byte) bool { return startsWith(text, "\xff\xfe") || startsWith(text, "\xfe\xff") }

// narrow drops zero bytes in place. That recovers the ASCII of UTF-16, which is all that rules look at.
func narrow(text []byte) []byte {
	kept := text[:0]
	for _, c := range text {
		if c != 0 {
			kept = append(kept, c)
		}
	}
	return kept
}
