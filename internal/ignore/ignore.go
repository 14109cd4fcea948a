// Package ignore matches paths against gitignore patterns, as git does.
//
// Paths are relative and separated by "/", and a folder's path ends in "/".
// Patterns may be hostile: matching one takes at worst time quadratic in the
// length of the path.
//
// Git's own versions disagree on one form. Older ones let the stars of
// "a**/b" cross folders; newer ones, the manual and this package do not.
package ignore

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Rules is an immutable chain of ignore files, safe for concurrent use.
// A nil *Rules ignores nothing.
type Rules struct {
	earlier  *Rules
	dir      string
	folding  Folding
	patterns []pattern

	// These maps index the patterns by their positions, in rising order, so that a path is tried only against the
	// few patterns that could match it. Each position is in exactly one of them.
	byName      map[string][]int
	byExtension map[string][]int
	byFirstByte map[byte][]int
	others      []int
}

// With adds the ignore file that lies in dir ("" or "a/b/"). Later files take precedence. The first file's Header
// sets the folding, and later files inherit it.
func (r *Rules) With(dir string, content []byte) *Rules {
	text := string(content)
	folding := readHeader(text)
	if r != nil {
		folding = r.folding
	}
	return r.with(dir, patternLines(text), folding)
}

// patternLines returns the lines of an ignore file, without its comments. Like git, it skips a UTF-8 byte-order
// mark and decodes nothing, because patterns match raw bytes.
func patternLines(text string) (lines []string) {
	for line := range strings.SplitSeq(strings.TrimPrefix(text, "\ufeff"), "\n") {
		if !strings.HasPrefix(line, "#") {
			line, _, _ = strings.Cut(strings.TrimSuffix(line, "\r"), "\x00")
			lines = append(lines, line)
		}
	}
	return lines
}

// Globs returns the rules for patterns from flags or config, rooted at "", or
// nil for none. Two forms that match nothing in a file mean here what a person
// at a shell means by them: "#" starts no comment, and "./" is the root.
func Globs(patterns []string) *Rules { return (*Rules)(nil).WithGlobs(patterns) }

// WithGlobs adds patterns as Globs reads them.
func (r *Rules) WithGlobs(patterns []string) *Rules {
	lines := make([]string, len(patterns))
	for i, glob := range patterns {
		lines[i] = fromRoot(glob)
	}
	return r.with("", lines, Folding{})
}

// fromRoot turns a glob's leading "./" into "/".
func fromRoot(glob string) string {
	if strings.HasPrefix(glob, "./") || strings.HasPrefix(glob, "!./") {
		return strings.Replace(glob, ".", "", 1)
	}
	return glob
}

// Valid reports whether a glob is well formed. One that is not matches nothing.
func Valid(glob string) bool {
	_, ok := parsePattern(glob, false)
	return ok
}

func (r *Rules) with(dir string, lines []string, folding Folding) *Rules {
	file := newFile(r, dir, folding)
	for _, line := range lines {
		file.add(line, line)
	}
	// A file with no patterns stays in the chain only to pass its folding on.
	if len(file.patterns) == 0 && (r != nil || folding == Folding{}) {
		return r
	}
	return file
}

func newFile(earlier *Rules, dir string, folding Folding) *Rules {
	return &Rules{
		earlier: earlier, dir: dir, folding: folding,
		byName: map[string][]int{}, byExtension: map[string][]int{}, byFirstByte: map[byte][]int{},
	}
}

// add compiles line into a file that is being built. shown is the text that Pattern reports for it.
func (r *Rules) add(line, shown string) {
	p, ok := parsePattern(r.folding.beyondASCII(line), r.folding.Case)
	if !ok {
		return
	}
	p.text = trimTrailingSpaces(shown)
	position := len(r.patterns)
	r.patterns = append(r.patterns, p)
	switch last := &p.segments[len(p.segments)-1]; {
	case last.isLiteral():
		r.byName[last.prefix] = append(r.byName[last.prefix], position)
	case extension(last.suffix) != "":
		key := extension(last.suffix)
		r.byExtension[key] = append(r.byExtension[key], position)
	case last.prefix != "":
		r.byFirstByte[last.prefix[0]] = append(r.byFirstByte[last.prefix[0]], position)
	default:
		r.others = append(r.others, position)
	}
}

// Ignores reports whether path itself is ignored. The caller has already checked its parents.
func (r *Rules) Ignores(path string) bool {
	p := r.lastMatch(path)
	return p != nil && !p.negated
}

// Covers reports whether path or any of its parents is ignored. As in git,
// nothing inside an ignored folder can be taken back.
func (r *Rules) Covers(path string) bool {
	_, ok := r.Pattern(path)
	return ok
}

// Pattern returns the pattern that makes Covers true for path.
func (r *Rules) Pattern(path string) (text string, ok bool) {
	if r == nil {
		return "", false
	}
	for end := 0; end < len(path); {
		if slash := strings.IndexByte(path[end:], '/'); slash >= 0 {
			end += slash + 1
		} else {
			end = len(path)
		}
		if p := r.lastMatch(path[:end]); p != nil && !p.negated {
			return p.text, true
		}
	}
	return "", false
}

// MayMatchBelow reports whether a positive pattern could cover something inside folder, by matching that thing,
// the folder or a parent. A result of false is certain, but true only means "perhaps".
func (r *Rules) MayMatchBelow(folder string) bool {
	for file := r; file != nil; file = file.earlier {
		below, ok := file.relative(folder)
		if !ok && !strings.HasPrefix(file.dir, folder) {
			continue
		}
		for i := range file.patterns {
			p := &file.patterns[i]
			if !p.negated && (!p.anchored || p.leadsInto(below)) {
				return true
			}
		}
	}
	return false
}

// relative returns path as the patterns of this one file see it.
func (r *Rules) relative(path string) (string, bool) {
	below, ok := strings.CutPrefix(path, r.dir)
	if !ok {
		return "", false
	}
	return r.folding.Key(below), true
}

// lastMatch returns the pattern that decides path, or nil.
func (r *Rules) lastMatch(path string) *pattern {
	path, isFolder := strings.CutSuffix(path, "/")
	for file := r; file != nil; file = file.earlier {
		below, ok := file.relative(path)
		name := below[strings.LastIndexByte(below, '/')+1:]
		if !ok || name == "" {
			continue
		}
		best := -1
		for _, positions := range [...][]int{file.byName[name], file.byExtension[extension(name)], file.byFirstByte[name[0]], file.others} {
			for i := len(positions) - 1; i >= 0 && positions[i] > best; i-- {
				if file.patterns[positions[i]].matches(below, name, isFolder) {
					best = positions[i]
				}
			}
		}
		if best >= 0 {
			return &file.patterns[best]
		}
	}
	return nil
}

// Literal returns a pattern that matches exactly this path from the root.
// A line cannot hold a newline or end in CR, so each of those becomes "?".
// The pattern means the same in a flag, where more characters are special.
func Literal(path string) string {
	text := append(make([]byte, 0, len(path)+8), '/')
	last, size := utf8.DecodeLastRuneInString(path)
	endIsSpecial := unicode.IsSpace(last) || last == '$'
	for i := range len(path) {
		switch c := path[i]; {
		case c == '\n' || c == '\r':
			text = append(text, '?')
		case strings.IndexByte(`\*?[{,|;`, c) >= 0 || endIsSpecial && i == len(path)-size:
			text = append(text, '\\', c)
		default:
			text = append(text, c)
		}
	}
	return string(text)
}

// extension returns name from its last dot on, or "".
func extension(name string) string {
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		return name[dot:]
	}
	return ""
}

func lowerASCII(s string) string {
	for i := range len(s) {
		if lower(s[i]) != s[i] {
			folded := []byte(s)
			for ; i < len(folded); i++ {
				folded[i] = lower(folded[i])
			}
			return string(folded)
		}
	}
	return s
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
