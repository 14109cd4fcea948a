package activity

// The control characters that matter here.
const (
	bell   = 0x07
	cancel = 0x18
	escape = 0x1b
)

// maxCommand is how much of an operating system command is kept. A status report is never longer.
const maxCommand = 4096

// An escapeScanner takes a terminal's output apart (ECMA-48), in pieces of any size.
type escapeScanner struct {
	// text gets each byte that is in no escape sequence.
	text func(byte)
	// command gets the body of each operating system command, and may use it only until it returns.
	command func([]byte)

	state escapeState
	body  []byte
}

type escapeState int

const (
	inText escapeState = iota
	afterEscape
	inControlSequence
	inCommand
	inOtherString
)

func (s *escapeScanner) feed(output []byte) {
	for _, c := range output {
		s.step(c)
	}
}

func (s *escapeScanner) step(c byte) {
	if s.state == inCommand && (c == bell || c == escape) {
		s.command(s.body)
	}
	switch {
	case c == escape:
		s.state = afterEscape
	case c == cancel:
		s.state = inText
	case s.state == inText:
		s.text(c)
	case s.state == afterEscape:
		s.body = s.body[:0]
		s.state = stateAfterEscape(c)
	case s.state == inControlSequence:
		if c >= '@' {
			s.state = inText
		}
	case c == bell:
		s.state = inText
	case s.state == inCommand && len(s.body) < maxCommand:
		s.body = append(s.body, c)
	}
}

func stateAfterEscape(c byte) escapeState {
	switch {
	case c == '[':
		return inControlSequence
	case c == ']':
		return inCommand
	case c == 'P', c == 'X', c == '^', c == '_':
		return inOtherString
	case c >= ' ' && c <= '/':
		return afterEscape // one more byte belongs to the sequence
	}
	return inText
}
