package secret

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
)

// A rule sees at most this much on either side of its mark. That bounds the time
// that hostile text can take, and lets a stream be searched in pieces.
const (
	lookBehind = 512
	lookAhead  = 32 << 10
)

// A search is one pass of the content rules over one text.
type search struct {
	scene
	sieve *sieve
	text  []byte
	finds []Find
	// settled is where the last private key or document that was read ends. No other starts before it.
	settled int
	// decodedTo is where the base64 that was last decoded ends.
	decodedTo int
	// soughtFacebook keeps that rule, which reads the whole text, from doing so twice.
	soughtFacebook bool
}

// searches spares a clean file the one allocation that it would cost.
var searches = sync.Pool{New: func() any { return new(search) }}

// Search finds the secrets in text that has no name, such as a commit message. They are sorted and disjoint.
func Search(content []byte, standing Standing) []Find {
	return scene{standing: standing}.find(content)
}

// find returns the secrets in raw content, sorted and disjoint.
func (sc scene) find(content []byte) []Find {
	text, width := narrow(content)
	sc.binary = isBinary(text)
	finds := builtInSieve().find(sc, text, 0, len(text))
	if len(finds) == 0 {
		return nil
	}
	finds = disjoint(withRepeats(text, disjoint(finds)))
	line, counted := 1, 0
	for i := range finds {
		find := &finds[i]
		line += bytes.Count(text[counted:find.Start], []byte{'\n'})
		counted = find.Start
		find.Line = line
		find.Start *= width
		find.End *= width
	}
	return finds
}

// find returns, in no order and without lines, the secrets whose marks start in text[from:to].
func (v *sieve) find(sc scene, text []byte, from, to int) []Find {
	s := searches.Get().(*search)
	*s = search{scene: sc, sieve: v, text: text}
	v.run(s, from, to)
	finds := s.finds
	*s = search{}
	searches.Put(s)
	return finds
}

func (s *search) add(rule string, start, end int) {
	s.finds = append(s.finds, Find{Rule: rule, Start: start, End: end})
}

// before returns the text that ends at an offset, up to most bytes of it.
func (s *search) before(at, most int) []byte { return s.text[max(0, at-most):at] }

// after returns the text that starts at an offset, up to most bytes of it.
func (s *search) after(at, most int) []byte {
	return s.text[min(at, len(s.text)):min(at+most, len(s.text))]
}

// at returns the byte at an offset. Beyond either end of the text, that is a line break.
func (s *search) at(offset int) byte {
	if offset < 0 || offset >= len(s.text) {
		return '\n'
	}
	return s.text[offset]
}

// pass returns the offset behind the bytes of class c at an offset, of which it passes up to most.
func (s *search) pass(at int, c class, most int) int { return at + span(s.after(at, most), c) }

// endsLine reports whether only blanks or a comment follow an offset on its line.
func (s *search) endsLine(at int) bool {
	next := s.pass(at, blank, 80)
	return lineBreak.has(s.at(next)) || next > at && s.at(next) == '#'
}

// startsWord reports whether a word can start at an offset. Escapes such as \n and %20 end one.
func (s *search) startsWord(at int) bool {
	return !alphanumeric.has(s.at(at-1)) || s.at(at-2) == '\\' || s.at(at-3) == '%'
}

func compareFinds(a, b Find) int {
	return cmp.Or(a.Start-b.Start, b.End-a.End, cmp.Compare(a.Rule, b.Rule))
}

// disjoint sorts finds and joins those that overlap. A token that is also assigned to a name
// such as "token" stays a token, so that its issuer's prefix is kept.
func disjoint(finds []Find) []Find {
	slices.SortFunc(finds, compareFinds)
	kept := finds[:1]
	for _, find := range finds[1:] {
		last := &kept[len(kept)-1]
		switch {
		case find.Start >= last.End:
			kept = append(kept, find)
		case isByContext(last.Rule) && !isByContext(find.Rule) && find.Start-last.Start <= longestPrefix:
			find.End = max(find.End, last.End)
			*last = find
		default:
			last.End = max(last.End, find.End)
		}
	}
	return kept
}

// withRepeats adds the other places where a found value stands, since a password is known only where it is named.
func withRepeats(text []byte, finds []Find) []Find {
	const mostSought = 64 // each costs a pass over the text
	seen := map[string]bool{}
	for _, find := range finds {
		value := text[find.Start:find.End]
		if len(seen) == mostSought {
			break
		}
		if seen[string(value)] || find.Rule == rulePrivateKey || !isDistinctive(value) {
			continue
		}
		seen[string(value)] = true
		for from := 0; ; {
			at := bytes.Index(text[from:], value)
			if at < 0 {
				break
			}
			from += at + len(value)
			finds = append(finds, Find{Rule: find.Rule, Start: from - len(value), End: from})
		}
	}
	return finds
}

// isBinary is git's test.
func isBinary(text []byte) bool { return bytes.IndexByte(text[:min(len(text), 8000)], 0) >= 0 }

// lowByteOfUTF16 reports whether content starts as UTF-16, which Windows tools write, and which byte of each unit is the low one.
func lowByteOfUTF16(content []byte) (low int, ok bool) {
	const sample = 32 // without a byte order mark, this many bytes must be ASCII
	if startsWith(content, "\xff\xfe") {
		return 0, true
	}
	if startsWith(content, "\xfe\xff") {
		return 1, true
	}
	if len(content) < sample {
		return 0, false
	}
	if content[0] == 0 {
		low = 1
	}
	for i := 0; i < sample; i += 2 {
		if content[i+1-low] != 0 || (control | foreign).has(content[i+low]) {
			return 0, false
		}
	}
	return low, true
}

// narrow returns content with one byte for each unit, and how many bytes a unit had. Only UTF-16 is copied.
func narrow(content []byte) (text []byte, width int) {
	low, isUTF16 := lowByteOfUTF16(content)
	if !isUTF16 {
		return content, 1
	}
	return appendNarrowed(make([]byte, 0, len(content)/2), content, low), 2
}

// appendNarrowed keeps the ASCII of UTF-16, which is all that rules tell apart. A byte order mark becomes a blank.
func appendNarrowed(text, wide []byte, low int) []byte {
	for ; len(wide) >= 2; wide = wide[2:] {
		switch unit := uint16(wide[1-low])<<8 | uint16(wide[low]); {
		case unit < 0x80:
			text = append(text, byte(unit))
		case unit == 0xfeff:
			text = append(text, ' ')
		default:
			text = append(text, 0x80)
		}
	}
	return text
}
