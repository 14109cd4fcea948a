package screen

import "unicode/utf8"

// A filter takes out of a terminal's input what the emulator must not get:
//
//   - Strings, such as a window's title. They show nothing, and the emulator ends one at the byte 0x9c, even
//     within a character. Claude Code's title starts with such a character.
//   - Bytes that are no UTF-8, some of which start a control sequence of their own.
//   - The fourth and later digits of a count in a control sequence, since the emulator loops that many times.
//     Private modes such as 1049 are no counts.
//
// It keeps its state from one piece to the next. The zero value is ready to use.
type filter struct {
	state filterState
	// digits counts those of the present number, and private says that its sequence sets a mode.
	digits  int
	private bool
	// split is the start of a character whose end has not come yet.
	split []byte
}

type filterState int

const (
	inText filterState = iota
	afterEscape
	inSequence
	inString
)

const (
	bell   = 0x07
	cancel = 0x18
	escape = 0x1b
)

// pass returns what is left of the next piece of input.
func (f *filter) pass(input []byte) []byte {
	input = append(f.split, input...)
	passed := make([]byte, 0, len(input)+1)
	for len(input) > 0 && utf8.FullRune(input) {
		r, size := utf8.DecodeRune(input)
		input = input[size:]
		passed = f.step(passed, r)
	}
	f.split = append([]byte(nil), input...)
	return passed
}

// step appends to passed what becomes of r. An escape is held back until it is known not to start a string.
func (f *filter) step(passed []byte, r rune) []byte {
	switch {
	case r == escape:
		f.state = afterEscape
		return passed
	case f.state == inString:
		if r == bell || r == cancel {
			f.state = inText
		}
		return passed
	case r >= 0x80 && r < 0xa0:
		return passed
	case f.state == afterEscape:
		return f.begin(passed, r)
	case f.state == inSequence && !f.continueSequence(r):
		return passed
	}
	return utf8.AppendRune(passed, r)
}

// begin takes the character after an escape.
func (f *filter) begin(passed []byte, r rune) []byte {
	f.state = inText
	switch {
	case r == ']' || r == 'P' || r == 'X' || r == '^' || r == '_':
		f.state = inString
		return passed
	case r == '\\' || r < ' ' || r > '~':
		return passed
	case r == '[':
		f.state = inSequence
		f.digits = 0
		f.private = false
	}
	return append(passed, escape, byte(r))
}

// continueSequence reports whether r, which comes within a control sequence, may pass.
func (f *filter) continueSequence(r rune) bool {
	const mostDigits = 3
	switch {
	case r >= '0' && r <= '9':
		f.digits++
		return f.private || f.digits <= mostDigits
	case r > '~':
		return false
	case r == '?':
		f.private = true
	case r == ';' || r == ':':
		f.digits = 0
	case r >= '@':
		f.state = inText
	}
	return true
}
