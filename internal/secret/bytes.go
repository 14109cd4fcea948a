package secret

import (
	"bytes"
	"slices"
	"strings"
)

// A class is a set of kinds of bytes.
type class uint16

const (
	hexUpper class = 1 << iota // A to F
	hexLower
	otherUpper
	otherLower
	digit
	plusSlash
	padding // =
	dash
	underscore
	dot
	blank // space and tab
	lineBreak
	quote
	symbol // all other punctuation
	foreign
	control

	uppercase      = hexUpper | otherUpper
	lowercase      = hexLower | otherLower
	letter         = uppercase | lowercase
	hexadecimal    = hexUpper | hexLower | digit
	alphanumeric   = letter | digit
	base64Standard = alphanumeric | plusSlash | padding
	base64URL      = alphanumeric | dash | underscore
	nameBytes      = base64URL | dot
	tokenBytes     = base64Standard | nameBytes
	visible        = tokenBytes | symbol | foreign // everything printable but blanks and quotes
)

var classes = func() (table [256]class) {
	for c := range table {
		switch {
		case c >= 0x80:
			table[c] = foreign
		case c < ' ' || c == 0x7f:
			table[c] = control
		default:
			table[c] = symbol
		}
	}
	for _, kind := range []struct {
		class
		members string
	}{
		{hexUpper, "ABCDEF"}, {hexLower, "abcdef"}, {otherUpper, "GHIJKLMNOPQRSTUVWXYZ"}, {otherLower, "ghijklmnopqrstuvwxyz"},
		{digit, "0123456789"}, {plusSlash, "+/"}, {padding, "="}, {dash, "-"}, {underscore, "_"}, {dot, "."},
		{blank, " \t"}, {lineBreak, "\r\n"}, {quote, "\"'`"},
	} {
		for _, c := range []byte(kind.members) {
			table[c] = kind.class
		}
	}
	return table
}()

func (c class) has(b byte) bool { return classes[b]&c != 0 }

// span returns how many bytes at the start of text are of class c.
func span(text []byte, c class) int {
	for i, b := range text {
		if !c.has(b) {
			return i
		}
	}
	return len(text)
}

// spanBack returns how many bytes at the end of text are of class c.
func spanBack(text []byte, c class) int {
	n := 0
	for n < len(text) && c.has(text[len(text)-1-n]) {
		n++
	}
	return n
}

func count(text []byte, c class) (n int) {
	for _, b := range text {
		if c.has(b) {
			n++
		}
	}
	return n
}

func hasAny(text []byte, c class) bool  { return span(text, ^c) < len(text) }
func hasOnly(text []byte, c class) bool { return span(text, c) == len(text) }

func startsWith(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// startsWithFold is startsWith in any ASCII letter case.
func startsWithFold(text []byte, prefix string) bool {
	if len(text) < len(prefix) {
		return false
	}
	for i := range len(prefix) {
		if lower(text[i]) != lower(prefix[i]) {
			return false
		}
	}
	return true
}

// isOneOf reports whether text is one of words, in any ASCII letter case.
func isOneOf(text []byte, words ...string) bool {
	for _, word := range words {
		if len(text) == len(word) && startsWithFold(text, word) {
			return true
		}
	}
	return false
}

// holds reports whether text holds one of parts.
func holds(text []byte, parts ...string) bool {
	for _, part := range parts {
		if bytes.Contains(text, []byte(part)) {
			return true
		}
	}
	return false
}

// holdsFold is holds in any ASCII letter case, for short texts.
func holdsFold(text []byte, parts ...string) bool {
	for i := range text {
		for _, part := range parts {
			if startsWithFold(text[i:], part) {
				return true
			}
		}
	}
	return false
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
