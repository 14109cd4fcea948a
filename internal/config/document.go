package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/ferry/ferry/internal/fault"
)

// maxConfig bounds what a checkout can make ferry parse on every trip.
const maxConfig = 256 << 10

// A document is a TOML file: its values, and where each stands in its text.
type document struct {
	path string
	text []byte // UTF-8, with no byte-order mark
	// values is nil if the file does not exist.
	values     map[string]any
	statements []statement
	// offsets gives the first mention of each key and table, by its dotted name.
	offsets map[string]int
}

// A statement is a table's header, a key with its value, or a line of comment.
type statement struct {
	// path is the whole key, with its table's. A comment has none.
	path []string
	// lineStart is the offset of the statement's first line.
	lineStart int
}

func readDocument(path string) (*document, error) {
	text, err := readText(path, maxConfig)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return &document{path: path}, nil
	}
	if err != nil {
		return nil, err
	}
	return parseDocument(path, text)
}

func parseDocument(path string, text []byte) (*document, error) {
	d := &document{path: path, text: text, values: map[string]any{}, offsets: map[string]int{}}
	if err := toml.Unmarshal(text, &d.values); err != nil {
		return nil, d.syntaxError(err)
	}
	parser := unstable.Parser{KeepComments: true}
	parser.Reset(text)
	var table []string
	for parser.NextExpression() {
		node := parser.Expression()
		var path []string
		offset := int(node.Raw.Offset)
		switch node.Kind {
		case unstable.Table, unstable.ArrayTable:
			table, offset = d.noteKey(nil, node)
			path = table
		case unstable.KeyValue:
			path, offset = d.noteKey(table, node)
		}
		d.statements = append(d.statements, statement{path, bytes.LastIndexByte(text[:offset], '\n') + 1})
	}
	if err := parser.Error(); err != nil {
		return nil, d.syntaxError(err)
	}
	return d, nil
}

// noteKey records where the key of node stands, and those of a table written inline.
func (d *document) noteKey(table []string, node *unstable.Node) (path []string, offset int) {
	const deepest = 5 // as in agents.NAME.credentials.NAME.hosts; no message names a longer key
	path = slices.Clone(table)
	for parts := node.Key(); parts.Next(); {
		offset = int(parts.Node().Raw.Offset)
		if len(path) == deepest {
			break
		}
		path = append(path, string(parts.Node().Data))
		if _, seen := d.offsets[dotted(path)]; !seen {
			d.offsets[dotted(path)] = offset
		}
	}
	if node.Kind == unstable.KeyValue && node.Value().Kind == unstable.InlineTable && len(path) < deepest {
		for members := node.Value().Children(); members.Next(); {
			if members.Node().Kind == unstable.KeyValue {
				d.noteKey(path, members.Node())
			}
		}
	}
	return path, offset
}

func (d *document) syntaxError(err error) error {
	place := d.path
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := at.Position()
		place += ":" + strconv.Itoa(line)
	}
	reason := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, strings.TrimPrefix(err.Error(), "toml: "))
	return fault.New(fault.Usage, "%s: not valid TOML: %s", place, reason).
		WithHint(`write each key once, as key = "text", key = ["a", "list"], key = 8 or key = true, with straight quotes`)
}

// place returns "file:line" for a key.
func (d *document) place(path []string) string {
	return d.path + ":" + strconv.Itoa(lineAt(d.text, d.offsets[dotted(path)]))
}

// blame puts a key's place and name before err. It passes nil through.
func (d *document) blame(path []string, err error) error {
	if err == nil {
		return nil
	}
	return within(d.place(path)+": "+dotted(path), err)
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte{'\n'})
}

// dotted writes a key as TOML would, and safely for a terminal.
func dotted(path []string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if part == "" || strings.ContainsFunc(part, func(r rune) bool { return r > unicode.MaxASCII || !isWordOr(r, "-_") }) {
			parts[i] = quote(part)
		}
	}
	return strings.Join(parts, ".")
}

func isWordOr(r rune, others string) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(others, r)
}

// quote writes a TOML string in which every character shows.
func quote(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			quoted.WriteString(`\` + string(r))
		case unicode.IsPrint(r):
			quoted.WriteRune(r)
		default:
			fmt.Fprintf(&quoted, `\U%08X`, r)
		}
	}
	return `"` + quoted.String() + `"`
}

func quoteList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
