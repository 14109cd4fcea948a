// Package dotenv reads files of variables, as people write them for shells,
// Docker Compose and the dotenv libraries. It runs nothing, and takes nothing
// from this process's environment: the file may be one that a sandbox has edited.
// No error or warning holds a value.
package dotenv

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ferry/ferry/internal/fault"
)

// maxVariable is Linux's limit on one NAME=VALUE.
const maxVariable = 128<<10 - 1

// maxTotal bounds all assignments of a Reader together, with their references
// filled in. Linux by default starts no program with more.
const maxTotal = 2 << 20

// maxWarnings is more than anybody reads.
const maxWarnings = 100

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
	total  int

	assignment, reference *regexp.Regexp
}

// Read adds the variables of one file. name is for messages.
func (r *Reader) Read(name string, data []byte) error {
	if r.values == nil {
		r.values = map[string]string{}
		r.assignment = regexp.MustCompile(`^(?:export[\pZ\t]+)?([\pL_][\pL\pN_.-]*)[\pZ\t]*(=|:[\pZ\t]|#|$)`)
		r.reference = regexp.MustCompile(`^\$(?:\{([A-Za-z_]\w*)(\}|:?-)|([A-Za-z_]\w*))`)
	}
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return fault.New(fault.Usage, "cannot read %s: %w", name, err).WithHint("save it as UTF-8")
	}
	r.file = name
	r.line = 1
	r.rest = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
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

// isBlank reports whether c is a space other than a newline. It also counts a byte-order mark, which
// joining files can leave at the start of any line, a zero-width space, and the end-of-file mark of DOS.
func isBlank(c rune) bool {
	return c != '\n' && unicode.IsSpace(c) || c == '\uFEFF' || c == '\u200B' || c == '\x1A'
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
		return r.mistake("start a comment with #, and quote a value of several lines; -e NAME passes a variable that is set here",
			"expected NAME=VALUE")
	}
	name := match[1]
	written := r.rest[len(match[0]):]
	var value string
	r.rest = strings.TrimLeftFunc(written, isBlank)
	if r.rest != "" && isQuote(r.rest[0]) {
		value, err = r.quoted(name)
	} else {
		value = r.bare(written)
	}
	if err != nil {
		return err
	}
	variable := name + "=" + value
	if len(variable) > maxVariable {
		return r.mistake("pass it as a file, with --stand-in or --file", "%.100s is longer than the 128 KiB that a variable can be", name)
	}
	r.total += len(variable)
	if r.total > maxTotal {
		return r.mistake("pass large values as files, with --stand-in or --file",
			"the variables come to more than 2 MiB, with their references filled in")
	}
	r.values[name] = variable[len(name)+1:]
	r.Variables = append(r.Variables, variable)
	return nil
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

// quoted takes one quoted string, or several that touch, as a shell does. \' between them is a single quote.
func (r *Reader) quoted(name string) (string, error) {
	var value strings.Builder
	for r.rest != "" {
		if after, ok := strings.CutPrefix(r.rest, `\'`); ok {
			value.WriteByte('\'')
			r.rest = after
			continue
		}
		quote := r.rest[0]
		text := r.rest[1:]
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
			return "", r.mistake("close it, or put the whole value in the other kind of quotes",
				"the quote that opens the value of %s is never closed", name)
		}
		r.line += strings.Count(r.rest[:len(r.rest)-len(text)], "\n")
		r.rest = text[1:]
	}
	after, _, _ := strings.Cut(r.rest, "\n")
	after = strings.TrimLeftFunc(strings.TrimPrefix(after, ";"), isBlank)
	if after != "" && after[0] != '#' {
		return "", r.mistake(`write a quote in the value as \" within double quotes, and one variable on a line`,
			"text follows the closing quote of %s", name)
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
	ref, ok := r.cutReference(text)
	if !ok {
		value.WriteByte(text[0])
		return text[1:]
	}
	found, known := r.values[ref.name]
	switch {
	case ref.operator != "" && (!known || found == "" && ref.operator == ":-"):
		found = ref.fallback
	case !known:
		found = ref.written
		if found[1] == '{' && len(r.Warnings) < maxWarnings {
			warning := fmt.Sprintf("%s, line %d: %s stays as it is, since no earlier line sets it", r.file, r.line, found)
			r.Warnings = append(r.Warnings, warning)
		}
	}
	value.WriteString(found)
	return text[len(ref.written):]
}

// A reference is $NAME, ${NAME}, ${NAME-fallback} or ${NAME:-fallback}.
type reference struct{ written, name, operator, fallback string }

// cutReference reads the reference that text starts with, if any.
func (r *Reader) cutReference(text string) (ref reference, ok bool) {
	if text[0] != '$' {
		return ref, false
	}
	match := r.reference.FindStringSubmatch(text)
	if match == nil {
		return ref, false
	}
	ref = reference{written: match[0], name: match[1] + match[3]}
	if !strings.HasSuffix(match[2], "-") {
		return ref, true
	}
	// A regular expression would take minutes over a line of many that are never closed.
	fallback, _, closed := strings.Cut(text[len(match[0]):], "}")
	if !closed || strings.Contains(fallback, "\n") {
		return ref, false
	}
	ref.operator = match[2]
	ref.fallback = fallback
	ref.written = text[:len(match[0])+len(fallback)+1]
	return ref, true
}
