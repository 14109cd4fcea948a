package ignore

import (
	"math"
	"strings"
)

// A byteSet is what "?" or a bracket expression accepts.
type byteSet [4]uint64

var everyByte = byteSet{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}

func (s *byteSet) has(c byte) bool { return s[c/64]>>(c%64)&1 != 0 }

func (s *byteSet) add(c byte) { s[c/64] |= 1 << (c % 64) }

// addRange is the only place where git folds case inside brackets:
// with core.ignoreCase "[A-A]" matches "a", and "[A]" matches nothing.
func (s *byteSet) addRange(first, last byte, foldCase bool) {
	for c := int(first); c <= int(last); c++ {
		s.add(byte(c))
		if foldCase {
			s.add(lower(byte(c)))
		}
	}
}

// classRanges gives each POSIX class as pairs of a first and a last byte.
// Git's "space" has no vertical tab or form feed.
var classRanges = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "\t\t  ", "cntrl": "\x00\x1f\x7f\x7f",
	"digit": "09", "graph": "!~", "lower": "az", "print": " ~",
	"punct": "!/:@[`{~", "space": "\t\n\r\r  ", "upper": "AZ", "xdigit": "09AFaf",
}

// parseSet reads a bracket expression from just after its "[".
func parseSet(text string, foldCase bool) (set *byteSet, rest string, ok bool) {
	set = new(byteSet)
	negated := text != "" && (text[0] == '!' || text[0] == '^')
	if negated {
		text = text[1:]
	}
	var rangeStart byte // zero where no range can start
	closer := -1        // the next "]", remembered so that a row of "[:" is read in linear time
	for at := 0; at < len(text); at++ {
		c := text[at]
		if c == ']' && at > 0 {
			if negated {
				for i := range set {
					set[i] = ^set[i]
				}
			}
			return set, text[at+1:], true
		}
		if strings.HasPrefix(text[at:], "[:") {
			if closer < at {
				if closer = at + strings.IndexByte(text[at:], ']'); closer < at {
					break
				}
			}
			if name, isClass := strings.CutSuffix(text[at+2:closer], ":"); isClass {
				ranges, known := classRanges[name]
				if !known {
					break
				}
				for ; ranges != ""; ranges = ranges[2:] {
					set.addRange(ranges[0], ranges[1], foldCase)
				}
				rangeStart = 0
				at = closer
				continue
			}
		}
		isRange := c == '-' && rangeStart != 0 && at+1 < len(text) && text[at+1] != ']'
		if isRange {
			at++
		}
		if text[at] == '\\' {
			at++
			if at == len(text) {
				break
			}
		}
		if isRange {
			set.addRange(rangeStart, text[at], foldCase)
			rangeStart = 0
		} else {
			set.add(text[at])
			rangeStart = text[at]
		}
	}
	return nil, "", false
}
