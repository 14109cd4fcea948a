package usage

import "bytes"

// Bounds on what a jsonScanner keeps. It only passes over what lies deeper, and cuts off what is longer.
const (
	maxDepth = 8
	maxToken = 128
)

// A jsonScanner reads JSON in pieces of any size, in constant memory, and reports each value with its path, such as
// "choices[].delta.role". An object is reported as "{", an array as "[", and null not at all. One document may follow
// another. It does not check the syntax: what is no JSON gives paths that nobody asks for.
type jsonScanner struct {
	// report may use its arguments only until it returns.
	report func(path, value []byte)

	path []byte
	// open has the containers down to maxDepth, and depth counts all.
	open  []container
	depth int
	// token is the start of the string or literal that is being read.
	token             []byte
	inString, escaped bool
	expectsKey        bool
}

type container struct {
	isArray bool
	// pathLength is that of the container's own path.
	pathLength int
}

// reset forgets a document that has not ended.
func (s *jsonScanner) reset() {
	*s = jsonScanner{report: s.report, path: s.path[:0], open: s.open[:0], token: s.token[:0]}
}

func (s *jsonScanner) feed(data []byte) {
	for len(data) > 0 {
		if s.inString {
			data = s.readString(data)
			continue
		}
		s.step(data[0])
		data = data[1:]
	}
}

// readString returns what follows the part of data that it has read. It drops the backslash of an escape, and decodes nothing.
func (s *jsonScanner) readString(data []byte) []byte {
	if s.escaped {
		s.escaped = false
		s.keep(data[:1])
		return data[1:]
	}
	end := bytes.IndexAny(data, `"\`)
	if end < 0 {
		s.keep(data)
		return nil
	}
	s.keep(data[:end])
	if data[end] == '\\' {
		s.escaped = true
	} else {
		s.endString()
	}
	return data[end+1:]
}

func (s *jsonScanner) keep(data []byte) {
	s.token = append(s.token, data[:min(len(data), maxToken-len(s.token))]...)
}

func (s *jsonScanner) endString() {
	s.inString = false
	if s.expectsKey {
		s.expectsKey = false
		s.path = s.path[:s.open[len(s.open)-1].pathLength]
		if len(s.path) > 0 {
			s.path = append(s.path, '.')
		}
		s.path = append(s.path, s.token...)
	} else {
		s.emit(s.token)
	}
	s.token = s.token[:0]
}

func (s *jsonScanner) step(c byte) {
	switch c {
	case '"':
		s.endLiteral()
		s.inString = true
	case '{', '[':
		s.endLiteral()
		s.enter(c)
	case '}', ']':
		s.endLiteral()
		s.leave()
	case ',':
		s.endLiteral()
		s.expectsKey = s.depth > 0 && s.depth <= maxDepth && !s.open[s.depth-1].isArray
	case ':', ' ', '\t', '\r', '\n':
		s.endLiteral()
	default:
		s.keep([]byte{c})
	}
}

func (s *jsonScanner) endLiteral() {
	if len(s.token) > 0 && string(s.token) != "null" {
		s.emit(s.token)
	}
	s.token = s.token[:0]
}

func (s *jsonScanner) emit(value []byte) {
	if s.depth <= maxDepth {
		s.report(s.path, value)
	}
}

func (s *jsonScanner) enter(bracket byte) {
	s.emit(append(s.token, bracket))
	s.depth++
	s.expectsKey = false
	if s.depth > maxDepth {
		return
	}
	s.open = append(s.open, container{isArray: bracket == '[', pathLength: len(s.path)})
	if bracket == '[' {
		s.path = append(s.path, "[]"...)
	} else {
		s.expectsKey = true
	}
}

func (s *jsonScanner) leave() {
	s.expectsKey = false
	if s.depth > 0 && s.depth <= maxDepth {
		s.path = s.path[:s.open[s.depth-1].pathLength]
		s.open = s.open[:s.depth-1]
	}
	s.depth = max(s.depth-1, 0)
}
