package ignore

import "strings"

// parsePattern compiles one line. It reports false for a line that can match nothing, such as one with an unclosed
// bracket or a trailing backslash. Git skips such lines silently too.
func parsePattern(line string, foldCase bool) (p pattern, ok bool) {
	rest := trimTrailingSpaces(line)
	rest, p.negated = strings.CutPrefix(rest, "!")
	rest, p.folderOnly = strings.CutSuffix(rest, "/")
	p.anchored = strings.Contains(rest, "/")
	rest = strings.TrimPrefix(rest, "/")

	for {
		elements, length, ok := parseName(rest, foldCase)
		if !ok || length == 0 {
			return p, false
		}
		onlyStars := length > 1 && len(elements) == 1 && elements[0].star
		rest = rest[length:]
		if p.anchored && onlyStars {
			p.addAnyDepth()
		}
		// "**" may stand for no name at all only before a plain slash.
		// Elsewhere it is "**/*".
		if !p.anchored || !onlyStars || !strings.HasPrefix(rest, "/") {
			p.segments = append(p.segments, newSegment(elements))
		}
		if rest == "" {
			return p, true
		}
		_, rest, _ = strings.Cut(rest, "/")
	}
}

func (p *pattern) addAnyDepth() {
	if n := len(p.segments); n == 0 || !p.segments[n-1].anyDepth {
		p.segments = append(p.segments, segment{anyDepth: true})
	}
}

// trimTrailingSpaces keeps a space that a backslash protects.
func trimTrailingSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && len(trimmed) < len(line) {
		return line[:len(trimmed)+1]
	}
	return trimmed
}

// parseName reads text up to its first slash outside brackets, escaped or not.
// A row of stars becomes one.
func parseName(text string, foldCase bool) (elements []element, length int, ok bool) {
	rest := text
	for rest != "" && rest[0] != '/' && !strings.HasPrefix(rest, `\/`) {
		var e element
		c := rest[0]
		rest = rest[1:]
		switch c {
		case '*':
			e.star = true
			rest = strings.TrimLeft(rest, "*")
		case '?':
			e.set = &everyByte
		case '[':
			if e.set, rest, ok = parseSet(rest, foldCase); !ok {
				return nil, 0, false
			}
		case '\\':
			if rest == "" {
				return nil, 0, false
			}
			// Git does not fold an escaped letter.
			e.char = rest[0]
			rest = rest[1:]
		default:
			e.char = c
			if foldCase {
				e.char = lower(c)
			}
		}
		elements = append(elements, e)
	}
	return elements, len(text) - len(rest), true
}

// newSegment turns the literal bytes at both ends into a prefix and a suffix, which reject most names quickly.
func newSegment(elements []element) segment {
	start, end := 0, len(elements)
	for start < end && elements[start].isLiteral() {
		start++
	}
	for end > start && elements[end-1].isLiteral() {
		end--
	}
	return segment{prefix: spell(elements[:start]), middle: elements[start:end], suffix: spell(elements[end:])}
}

func spell(literals []element) string {
	text := make([]byte, len(literals))
	for i, e := range literals {
		text[i] = e.char
	}
	return string(text)
}
