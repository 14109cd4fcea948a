package ignore

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// The functions in this file write rules for a git that does not fold names, such as the one in a sandbox, so that
// it matches what a folding git would. Their output belongs in git's file of rules with the lowest precedence. It
// covers only the other spellings of each pattern, so the real files still decide the rest, even after they are
// edited.

// OtherIgnores returns ignore rules, counted from the top of the repository, for
// the spellings that f adds to the ignore file in dir.
func (f Folding) OtherIgnores(dir string, content []byte) []byte {
	var rules []byte
	for _, line := range patternLines(string(content)) {
		pattern, negated := strings.CutPrefix(trimTrailingSpaces(line), "!")
		others := f.otherSpellings(dir, pattern)
		for _, other := range others {
			if negated {
				other = "!" + other
			}
			rules = append(rules, other+"\n"...)
		}
		if len(others) > 0 && !negated {
			rules = append(rules, "!"+fromTop(dir, pattern)+"\n"...)
		}
	}
	return rules
}

// OtherAttributes is OtherIgnores for a file of git attributes.
func (f Folding) OtherAttributes(dir string, content []byte) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	var rules []byte
	for _, line := range patternLines(string(content)) {
		pattern, attributes := cutAttributes(line)
		others := f.otherSpellings(dir, pattern)
		if len(others) == 0 || len(attributes) == 0 {
			continue
		}
		for _, other := range others {
			rules = fmt.Appendf(rules, "\"%s\" %s\n", quote(other), strings.Join(attributes, " "))
		}
		rules = fmt.Appendf(rules, "\"%s\"", quote(fromTop(dir, pattern)))
		for _, attribute := range attributes {
			name, _, _ := strings.Cut(strings.TrimLeft(attribute, "-!"), "=")
			rules = append(rules, " !"+name...)
		}
		rules = append(rules, '\n')
	}
	return rules
}

// cutAttributes splits a line of an attributes file. A comment, a macro and a
// negated pattern, which git refuses there, have no attributes.
func cutAttributes(line string) (pattern string, attributes []string) {
	line = strings.TrimSpace(line)
	fields := strings.Fields(line)
	if len(fields) == 0 || line[0] == '#' || line[0] == '!' || strings.HasPrefix(line, "[attr]") {
		return "", nil
	}
	if quoted, err := strconv.QuotedPrefix(line); err == nil && line[0] == '"' {
		pattern, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
		return pattern, strings.Fields(line[len(quoted):])
	}
	return fields[0], fields[1:]
}

// otherSpellings returns patterns, counted from the top, that together match
// what pattern matches under f. There are none if folding changes nothing for it.
func (f Folding) otherSpellings(dir, pattern string) []string {
	if _, ok := parsePattern(pattern, false); !ok {
		return nil
	}
	forms := []string{pattern}
	if f.Unicode {
		forms = slices.Compact([]string{norm.NFC.String(pattern), norm.NFD.String(pattern)})
	}
	var others []string
	for _, form := range forms {
		if f.Case {
			form = eitherCase(form)
		}
		if form != pattern {
			others = append(others, fromTop(dir, form))
		}
	}
	return others
}

// eitherCase turns each letter of a valid pattern into a set of both its cases.
// Escaped letters and sets stay as they are.
func eitherCase(pattern string) string {
	var out strings.Builder
	for pattern != "" {
		length := 1
		switch c := lower(pattern[0]); {
		case c == '\\':
			length = min(2, len(pattern))
		case c == '[':
			_, rest, _ := parseSet(pattern[1:], false)
			length = len(pattern) - len(rest)
		case 'a' <= c && c <= 'z':
			out.Write([]byte{'[', c, c - 'a' + 'A', ']'})
			pattern = pattern[1:]
			continue
		}
		out.WriteString(pattern[:length])
		pattern = pattern[length:]
	}
	return out.String()
}

// fromTop rewrites a pattern of the file in dir so that it counts from the top.
func fromTop(dir, pattern string) string {
	switch {
	case dir == "":
		return pattern
	case strings.Contains(strings.TrimSuffix(pattern, "/"), "/"):
		return Literal(dir) + strings.TrimPrefix(pattern, "/")
	}
	return Literal(dir) + "**/" + pattern
}
