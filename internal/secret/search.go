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
	fileContext
	sieve *sieve
	text  []byte
	finds []Find
	// parsedTo is where the last private key or document that was parsed ends, so that none is parsed twice.
	parsedTo int
	// decodedTo is where the base64 that was last decoded ends.
	decodedTo int
	// soughtFacebook keeps the Facebook rule, which reads the whole text, from running twice.
	soughtFacebook bool
}

// searches reuses search values, so that searching a file with no secret allocates nothing.
var searches = sync.Pool{New: func() any { return new(search) }}

// Search finds the secrets in text that has no name, such as a commit message. They are sorted and disjoint.
func Search(content []byte, standing Standing) []Find {
	return fileContext{standing: standing}.find(content)
}

// find returns the secrets in raw content, sorted and disjoint.
func (fc fileContext) find(content []byte) []Find {
	text, width := narrow(content)
	fc.binary = isBinary(text)
	finds := builtInSieve().find(fc, text, 0, len(text))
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

// find returns the secrets whose marks start in text[from:to]. They are unsorted, and have no line numbers yet.
func (v *sieve) find(fc fileContext, text []byte, from, to int) []Find {
	s := searches.Get().(*search)
	*s = search{fileContext: fc, sieve: v, text: text}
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

// skipClass skips at most the given number of bytes of class c from an offset, and returns the offset after them.
func (s *search) skipClass(at int, c class, most int) int { return at + span(s.after(at, most), c) }

// endsLine reports whether only blanks or a comment follow an offset on its line.
func (s *search) endsLine(at int) bool {
	next := s.skipClass(at, blank, 80)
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

// withRepeats adds the other places where a found value appears. The rules find a password only where a name goes
// with it.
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

// isBinary applies git's test: a NUL byte among the first 8000.
func isBinary(text []byte) bool { return bytes.IndexByte(text[:min(len(text), 8000)], 0) >= 0 }
