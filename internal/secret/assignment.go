package secret

import "bytes"

// An assignment gives a value to a name, in any language or format. Examples are name = "value", name: value,
// <name>value, define('name', 'value'), --name value, and a list item with "name: x" on one line and "value: y" on
// the next.
type assignment struct {
	nameEnd    int
	start, end int // of the value, without its quotes
	quoted     bool
	// spaced says that there is no operator: only blanks or a line break separate the name from the value.
	spaced bool
	// loose says that it was read by looseAssignmentAfter.
	loose bool
}

const (
	longestName  = 48
	longestValue = 2 << 10
)

// assignmentAfter reads the assignment whose name includes the offset at.
func (s *search) assignmentAfter(at int) (a assignment, ok bool) {
	a.nameEnd = s.skipClass(at, nameBytes, longestName)
	at = a.nameEnd
	// Up to two words, such as "Bearer" or a type, may come before the value.
	a.spaced = true
	for range 3 {
		var spaced bool
		at, spaced, ok = s.skipOperator(at)
		if !ok {
			return a, false
		}
		a.spaced = a.spaced && spaced
		a.start, a.end, a.quoted = s.valueAt(at, a.nameEnd)
		if at, ok = s.skipLeadingWord(a); !ok {
			return a, a.end > a.start
		}
	}
	return a, false
}

// looseAssignmentAfter reads an assignment as people write it in notes and tables. The name may hold blanks, as in
// "API key for the shop: value", and any mix of operators, quotes and commas may follow it.
func (s *search) looseAssignmentAfter(at int) (a assignment, ok bool) {
	const longestTail, widestOperator = 32, 32
	a = assignment{nameEnd: s.skipClass(at, nameBytes|blank, longestTail), loose: true}
	for a.start = a.nameEnd; a.start < a.nameEnd+widestOperator; a.start++ {
		if c := s.at(a.start); c == '=' || c == ':' || c == '>' || c == ',' || c == '|' || c == '?' {
			ok = true
		} else if !(blank | lineBreak | quote).has(c) {
			break
		}
	}
	if !ok {
		return a, false
	}
	a.end = a.start + len(token{alphabet: tokenBytes, also: ":%|"}.run(s.after(a.start, longestValue)))
	next := s.at(a.end)
	a.quoted = quote.has(next) && quote.has(s.at(a.start-1))
	return a, a.end > a.start && ((blank | lineBreak | quote).has(next) || next == ';' || next == '\\' || next == ',')
}

// skipOperator returns where the value starts, given where the name ends.
func (s *search) skipOperator(nameEnd int) (at int, spaced, ok bool) {
	at = nameEnd
	for at < nameEnd+4 && (quote.has(s.at(at)) || s.at(at) == ']' || s.at(at) == '\\' && quote.has(s.at(at+1))) {
		at++
	}
	closed := at
	at = s.skipClass(at, blank, 64)
	switch c := s.at(at); {
	case c == ':' && s.at(at+1) == '-', c == '?' && s.at(at+1) == '=', (c == '|' || c == '?') && s.at(at+1) == c:
		at += 2
	case c == '=' || c == ':':
		at++
		for i := 0; i < 2 && (s.at(at) == '=' || s.at(at) == '>' && c == '='); i++ {
			at++
		}
	case c == '>' && at == closed, c == ',' && closed > nameEnd && s.isArgument(nameEnd):
		at++
	case lineBreak.has(c):
		at = s.skipClass(at, blank|lineBreak, 64)
		return at, true, isOneOf(s.after(at, 6), "value:", "value=")
	default:
		return at, true, at > closed || closed > nameEnd && isOneOf(s.after(at, 6), "value=")
	}
	at = s.skipClass(at, blank, 64)
	if below, ok := s.valueBelow(at); ok {
		return below, false, true
	}
	return at, false, true
}

// isArgument reports whether the quoted name that ends at nameEnd is the first argument of a call, rather than one
// string in a list.
func (s *search) isArgument(nameEnd int) bool {
	before := s.before(nameEnd, 2*longestName)
	before = before[:len(before)-spanBack(before, nameBytes)]
	return bytes.HasSuffix(before[:len(before)-spanBack(before, quote|blank|lineBreak)], []byte("("))
}

// valueBelow finds a value that stands alone on the next line, indented.
func (s *search) valueBelow(at int) (int, bool) {
	if c := s.at(at); c == '|' || c == '>' || c == '(' || c == '\\' {
		at = s.skipClass(at+1, dash, 1)
	}
	next := s.skipClass(at, lineBreak, 2)
	start := s.skipClass(next, blank, 64)
	if next == at || start == next {
		return 0, false
	}
	end := s.skipClass(start, visible|quote, longestValue)
	isValue := quote.has(s.at(start)) && s.at(end-1) != ':' || s.endsLine(end) && !bytes.ContainsAny(s.text[start:end], ":<(")
	return start, isValue
}

// valueAt reads a quoted or a bare value.
func (s *search) valueAt(at, nameEnd int) (start, end int, quoted bool) {
	if quote.has(s.at(at+1)) && bytes.IndexByte([]byte(`bru@\`), s.at(at)) >= 0 {
		at++
	}
	if !quote.has(s.at(at)) {
		return at, s.bareEnd(at, nameEnd), false
	}
	mark, escaped := s.text[at], s.at(at-1) == '\\'
	start = at + 1
	if s.at(start) == mark && s.at(start+1) == mark {
		start += 2
	}
	for end = start; end < start+longestValue && !lineBreak.has(s.at(end)); end++ {
		if s.text[end] == mark || escaped && s.text[end] == '\\' && s.at(end+1) == mark {
			return start, end, true
		}
		if s.text[end] == '\\' && !lineBreak.has(s.at(end+1)) {
			end++
		}
	}
	return start, s.bareEnd(start, nameEnd), false
}

// bareEnd returns where an unquoted value ends. If the assignment has its line to itself, the value may hold any
// punctuation.
func (s *search) bareEnd(start, nameEnd int) int {
	end := s.skipClass(start, tokenBytes, longestValue)
	if !(symbol | foreign).has(s.at(end)) {
		return end
	}
	word := s.after(start, longestValue)
	word = word[:span(word, visible)]
	before := s.before(nameEnd, 2*longestName)
	before = bytes.TrimSuffix(before[:len(before)-spanBack(before, nameBytes)], []byte("export "))
	indent := spanBack(before, blank|dash)
	startsLine := indent == len(before) || lineBreak.has(before[len(before)-indent-1])
	if startsLine && !s.code && s.endsLine(start+len(word)) {
		return start + len(bytes.TrimRight(word, `,;\`))
	}
	if stop := bytes.IndexAny(word, `,;&<>)]}\`); stop >= 0 {
		return start + stop
	}
	return start + len(word)
}

// skipLeadingWord reports whether the text that was read as a's value is only a word before the real value, such
// as "Bearer". It also returns where that word ends.
func (s *search) skipLeadingWord(a assignment) (int, bool) {
	wordEnd := s.skipClass(a.start, letter, 16)
	word := s.text[min(a.start, wordEnd, len(s.text)):min(wordEnd, len(s.text))]
	switch next := s.at(wordEnd); {
	case isOneOf(word, "value", "default"):
		return wordEnd, next == '=' || next == ':' || quote.has(next)
	case isOneOf(word, "bearer", "basic", "token"), isOneOf(word, "is", "to") && a.spaced:
		return wordEnd, blank.has(next)
	case a.quoted:
		return 0, false
	}
	// A type: password: str = "value".
	next := s.skipClass(a.end, blank, 2)
	return a.end, s.code && next > a.end && s.at(next) == '=' && s.at(next+1) == ' '
}

// firstWord splits the first word off a name in snake, kebab or camel case.
func firstWord(name []byte) (word, rest []byte) {
	name = name[span(name, ^alphanumeric):]
	n := span(name, uppercase)
	if n > 1 && n < len(name) && lowercase.has(name[n]) {
		n--
	} else if n <= 1 {
		n += span(name[n:], lowercase)
	}
	if n == 0 {
		n = span(name, digit)
	}
	return name[:n], name[n:]
}

// lastWord returns the word that a name ends in.
func lastWord(name []byte) []byte {
	name = name[:len(name)-spanBack(name, dash|underscore|dot|blank)]
	n := spanBack(name, lowercase)
	if n == 0 {
		n = spanBack(name, uppercase)
	} else if n < len(name) && uppercase.has(name[len(name)-n-1]) {
		n++
	}
	return name[len(name)-n:]
}

// namesNoSecret reports whether the end of a name shows that its value only describes a secret, as in token_url.
// With idCounts an id counts as a secret, since some services use it as half of a login.
func namesNoSecret(ending []byte, idCounts bool) bool {
	for word, rest := firstWord(ending); len(word) > 0; word, rest = firstWord(rest) {
		if !idCounts && isOneOf(word, "id", "ids") || isOneOf(word,
			"name", "names", "file", "filename", "path", "dir", "url", "uri", "endpoint", "host", "address", "arn", "ref", "env", "var",
			"hash", "digest", "sha", "checksum", "fingerprint", "commit", "rev", "revision", "version", "guid", "uuid", "oid",
			"type", "length", "len", "size", "format", "pattern", "regex", "regexp", "prefix", "suffix", "field", "label", "alias",
			"chars", "characters", "charset", "alphabet", "policy", "algorithm", "alg", "method", "public", "pub", "user", "username") {
			return true
		}
	}
	return holdsFold(ending, "md5")
}
