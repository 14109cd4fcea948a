// Package dotenv reads files of variables, as people write them for shells,
// Docker Compose and the dotenv libraries. It runs nothing, and takes nothing
// from this process's environment: the file may be one that a sandbox has edited.
// No error or warning holds a value.
package dotenv

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ferry/ferry/internal/fault"
)

// maxVariable is Linux's limit on one NAME=VALUE.
const maxVariable = 128<<10 - 1

// A Reader reads files one after another. Later ones may refer to earlier ones' variables.
type Reader struct {
	// Variables has NAME=VALUE for each assignment so far.
	Variables []string
	// Warnings name the references that were left as they stand.
	Warnings []string

	values map[string]string
	file   string
	rest   string
	line   int

	assignment, reference *regexp.Regexp
}

// Read adds the variables of one file. name is for messages.
func (r *Reader) Read(name string, data []byte) error {
	if r.values == nil {
		r.values = map[string]string{}
		r.assignment = regexp.MustCompile(`^(?:export[\pZ\t]+)?([\pL_][\pL\pN_.-]*)[\pZ\t]*(=|:[\pZ\t]|#|$)`)
		r.reference = regexp.MustCompile(`^\$(?:\{([A-Za-z_]\w*)(?:(:?-)([^}\n]*))?\}|([A-Za-z_]\w*))`)
	}
	r.file, r.line, r.rest = name, 1, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(decode(data))
	if strings.Contains(r.rest, "\x00") {
		return fault.New(fault.Usage, "%s is not text: it holds a NUL byte", name).WithHint("save it as UTF-8")
	}
	for r.rest != "" {
		r.rest = strings.TrimLeftFunc(r.rest, isBlank)
		line, _, _ := strings.Cut(r.rest, "\n")
		if line != "" && line[0] != '#' {
			if err := r.assign(line); err != nil {
				return err
			}
		}
		_, r.rest, _ = strings.Cut(r.rest, "\n")
		r.line++
	}
	return nil
}

// isBlank counts a byte order mark, which joining files leaves at the start of any line,
// and the mark at which DOS ends a file.
func isBlank(c rune) bool {
	return c != '\n' && unicode.IsSpace(c) || c == '\uFEFF' || c == '\u200B' || c == '\x1A'
}

// decode reads UTF-16, as PowerShell writes it, and leaves all other bytes as they are.
func decode(data []byte) string {
	var order binary.ByteOrder
	switch {
	case len(data) < 2 || len(data)%2 != 0:
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		order = binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		order = binary.BigEndian
	}
	if order == nil {
		return string(data)
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

func (r *Reader) mistake(hint, format string, args ...any) error {
	return fault.New(fault.Usage, "%s, line %d: %s", r.file, r.line, fmt.Sprintf(format, args...)).WithHint("%s", hint)
}

// assign reads from the start of line to the end of its value, or of that line's comment.
func (r *Reader) assign(line string) (err error) {
	match := r.assignment.FindStringSubmatch(line)
	if match != nil && (match[2] == "" || match[2] == "#") {
		if _, known := r.values[match[1]]; known {
			return nil // an export of what is set
		}
		match = nil
	}
	if match == nil {
		return r.mistake("start a comment with #, and quote a value of several lines; -e NAME passes a variable that is set here", "expected NAME=VALUE")
	}
	name, written := match[1], r.rest[len(match[0]):]
	var value string
	if r.rest = strings.TrimLeftFunc(written, isBlank); r.rest != "" && isQuote(r.rest[0]) {
		value, err = r.quoted(name)
	} else {
		value = r.bare(written)
	}
	if err == nil && len(name)+1+len(value) > maxVariable {
		err = r.mistake("pass it as a file, with --stand-in or --file", "%s is longer than the 128 KiB that a variable can be", name)
	}
	r.values[name], r.Variables = value, append(r.Variables, name+"="+value)
	return err
}

func isQuote(c byte) bool { return c == '"' || c == '\'' || c == '`' }

// bare takes the rest of the line, up to a # that follows a space.
func (r *Reader) bare(written string) string {
	line, _, _ := strings.Cut(written, "\n")
	previous := '='
	for i, c := range line {
		if c == '#' && isBlank(previous) {
			line = line[:i]
			break
		}
		previous = c
	}
	var value strings.Builder
	for line = strings.TrimFunc(line, isBlank); line != "" && value.Len() <= maxVariable; {
		line = r.copyNext(&value, line)
	}
	return value.String()
}

// quoted takes one quoted string, or several that touch, as in a shell's 'it'\”s'.
func (r *Reader) quoted(name string) (string, error) {
	var value strings.Builder
	for r.rest != "" {
		if after, ok := strings.CutPrefix(r.rest, `\'`); ok {
			value.WriteByte('\'')
			r.rest = after
			continue
		}
		quote, text := r.rest[0], r.rest[1:]
		if !isQuote(quote) {
			break
		}
		for text != "" && text[0] != quote {
			if value.Len() > maxVariable {
				return value.String(), nil
			}
			if quote == '"' {
				text = r.copyEscaped(&value, text)
			} else {
				value.WriteByte(text[0])
				text = text[1:]
			}
		}
		if text == "" {
			return "", r.mistake("close it, or put the whole value in the other kind of quotes", "the quote that opens the value of %s is never closed", name)
		}
		r.line += strings.Count(r.rest[:len(r.rest)-len(text)], "\n")
		r.rest = text[1:]
	}
	after, _, _ := strings.Cut(r.rest, "\n")
	if after = strings.TrimLeftFunc(strings.TrimPrefix(after, ";"), isBlank); after != "" && after[0] != '#' {
		return "", r.mistake(`write a quote in the value as \" within double quotes, and one variable on a line`, "text follows the closing quote of %s", name)
	}
	return value.String(), nil
}

// copyEscaped is copyNext within double quotes. An unknown escape stays as it is written.
func (r *Reader) copyEscaped(value *strings.Builder, text string) (rest string) {
	const written, meant = "nrt\"\\$`", "\n\r\t\"\\$`"
	if text[0] == '\\' && len(text) > 1 {
		if i := strings.IndexByte(written, text[1]); i >= 0 {
			value.WriteByte(meant[i])
			return text[2:]
		} else if text[1] == '\n' {
			return text[2:]
		}
	}
	return r.copyNext(value, text)
}

// copyNext moves one byte of text to value, or the value of one reference. An
// unknown $word is taken for part of a password.
func (r *Reader) copyNext(value *strings.Builder, text string) (rest string) {
	var match []string
	if text[0] == '$' {
		match = r.reference.FindStringSubmatch(text)
	}
	if match == nil {
		value.WriteByte(text[0])
		return text[1:]
	}
	braced, operator, fallback := match[1], match[2], match[3]
	found, known := r.values[braced+match[4]]
	switch {
	case operator != "" && (!known || found == "" && operator == ":-"):
		found = fallback
	case !known:
		if found = match[0]; braced != "" {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s, line %d: ${%s} stays as it is, since no earlier line sets it", r.file, r.line, braced))
		}
	}
	value.WriteString(found)
	return text[len(match[0]):]
}
