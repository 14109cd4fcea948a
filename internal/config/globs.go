package config

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/ignore"
)

// People write globs as their shell, their editor or another tool would read
// them, and gitignore syntax would match nothing with many of those. This file
// rewrites such a glob in gitignore syntax, or refuses it. It looks at no file.
//
// Where a text can be read in two ways, a glob that keeps files home is read in
// both, and one that lets files through is never read in the wider way.

// A purpose is what a list of globs does.
type purpose bool

const (
	withholding    purpose = true
	lettingThrough purpose = false
)

// of returns what one glob of the list does, since a leading "!" does the opposite.
func (p purpose) of(glob string) purpose {
	if strings.HasPrefix(glob, "!") {
		return !p
	}
	return p
}

// maxReadings bounds what one glob's braces can come to.
const maxReadings = 1024

// readGlob returns the globs in gitignore syntax that typed stands for.
func readGlob(typed string, list purpose) ([]string, error) {
	texts, err := splitList(trimGlob(typed), list)
	if err != nil {
		return nil, badGlob(typed, err)
	}
	var globs []string
	for _, text := range texts {
		if err := checkForm(text); err != nil {
			return nil, badGlob(typed, err)
		}
		expanded, err := expandBraces(text)
		if err != nil {
			return nil, badGlob(typed, err)
		}
		if list.of(text) == withholding {
			expanded = slices.Concat([]string{text}, expanded, looseReadings(expanded))
		}
		for _, glob := range expanded {
			// Braces can leave a bare "!" or nothing, as in "{a,}".
			if strings.Trim(glob, "! ") != "" {
				globs = append(globs, unescaped.Replace(glob))
			}
		}
	}
	return distinct(globs), nil
}

// unescaped drops the backslashes that only this file needs, so that a glob
// which spells out a path is equal to that path.
var unescaped = strings.NewReplacer(`\\`, `\\`, `\,`, ",", `\{`, "{", `\}`, "}", `\|`, "|", `\;`, ";", `\$`, "$")

func badGlob(typed string, why error) error {
	return fault.New(fault.Usage, "%.200q %w", typed, why).WithHint("%s", fault.From(why, fault.Usage).Hint)
}

func distinct(globs []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(globs, func(glob string) bool {
		repeated := seen[glob]
		seen[glob] = true
		return repeated
	})
}

// trimGlob removes the spaces around a glob, and quotes that no shell has removed.
func trimGlob(text string) string {
	trimmed := strings.TrimSpace(text)
	if _, after, _ := strings.Cut(text, trimmed); after != "" && strings.HasSuffix(masked(trimmed), `\`) {
		_, size := utf8.DecodeRuneInString(after)
		return trimmed + after[:size] // the backslash protects this space
	}
	for _, quotes := range [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}} {
		inner, opened := strings.CutPrefix(trimmed, quotes[0])
		inner, closed := strings.CutSuffix(inner, quotes[1])
		if opened && closed && !strings.Contains(inner, quotes[1]) {
			return strings.TrimSpace(inner)
		}
	}
	return trimmed
}

// splitList reads "a,b" and "*.sql *.txt" as several globs too.
func splitList(text string, list purpose) ([]string, error) {
	parts := splitOutside(text, ',')
	if len(parts) > 1 && list.of(text) == lettingThrough {
		return nil, fault.New(fault.Usage, "could be one name or a list").
			WithHint(`give each glob on its own, or write \, for a comma in a name`)
	}
	// In "*,v" the comma is part of the name.
	if len(parts) == 1 || slices.ContainsFunc(parts, func(part string) bool { return strings.TrimSpace(part) == "*" }) {
		return splitWords(text, list), nil
	}
	var texts []string
	for _, part := range parts {
		if part = trimGlob(part); part != "" {
			texts = append(texts, splitWords(part, list)...)
		}
	}
	if checkForm(text) == nil || len(texts) == 0 {
		texts = slices.Insert(texts, 0, text)
	}
	return texts, nil
}

// splitWords returns text, and after it its words if each looks like a file's name.
func splitWords(text string, list purpose) []string {
	words := splitOutside(text, ' ')
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	isName := func(word string) bool {
		return strings.ContainsAny(word, "./") && strings.Trim(word, "./*") != "" && word[0] != '!'
	}
	if list.of(text) == lettingThrough || len(words) < 2 || slices.ContainsFunc(words, func(word string) bool { return !isName(word) }) {
		return []string{text}
	}
	return append([]string{text}, words...)
}

// masked returns text with "_" for each byte that a backslash or brackets make plain.
func masked(text string) string {
	return plainParts().ReplaceAllStringFunc(text, func(part string) string { return strings.Repeat("_", len(part)) })
}

var plainParts = lazyPattern(`\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*\]`)

// splitOutside splits text at each separator that is not escaped, nor in brackets or braces.
func splitOutside(text string, separator byte) (parts []string) {
	depth := 0
	start := 0
	for i, c := range []byte(masked(text)) {
		switch {
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case c == separator && depth == 0:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}

// foreignForms are the forms of other tools that have no safe reading here.
var foreignForms = []struct {
	form func() *regexp.Regexp
	// raw says that form looks at escapes and brackets, so it must not see them masked.
	raw       bool
	why, hint string
}{
	{lazyPattern(`^(?:[^\\]|\\.)*?\\[\pL\pN_.]`), true, "has a backslash that escapes nothing",
		`separate folders with /, and write \\ for a backslash in a name`},
	{lazyPattern(`^(?:\[\s*)?["'“‘]`), true, "has a stray quote",
		`give each glob on its own and without quotes, or write \" for a quote in a name`},
	{lazyPattern(`[|;]`), false, "has a | or ; which separates nothing here", `write {a,b} for either, or \| and \; in a name`},
	{lazyPattern(`^\^|\$$`), false, "looks like a regular expression", `write a glob such as *.sql, or \^ and \$ in a name`},
	{lazyPattern(`^:[(!^/]`), false, "is a pathspec of git's", "write a glob as in .gitignore"},
	{lazyPattern(`^\$[A-Z_]+(?:/|$)|\$\{\w+\}`), false, "has a variable that nothing has expanded",
		`write ~/ or the path itself, or \$ in a name`},
	{lazyPattern(`^~[^/$*?]+/`), false, "starts in another user's home folder", `write the full path, or \~ in a name`},
	{lazyPattern(`\{\w+\.\.\w+(?:\.\.\w+)?\}`), false, "has a range in braces", "write [0-9] for a range, or {a,b} for a list"},
}

// checkForm refuses a glob that could match nothing, or not what it seems to.
func checkForm(text string) error {
	text = strings.TrimPrefix(text, "!")
	if strings.TrimSpace(text) == "" {
		return fault.New(fault.Usage, "is an empty glob").WithHint("leave it out, or check the variable that it came from")
	}
	if strings.ContainsFunc(text, func(c rune) bool { return c == '\n' || c == '\r' || c == 0 }) {
		return fault.New(fault.Usage, "holds a line break").WithHint("give each glob on its own, and write ? for a line break in a name")
	}
	plain := masked(text)
	for _, foreign := range foreignForms {
		if foreign.raw && foreign.form().MatchString(text) || !foreign.raw && foreign.form().MatchString(plain) {
			return fault.New(fault.Usage, "%s", foreign.why).WithHint("%s", foreign.hint)
		}
	}
	if strings.Trim(text, "/") == "" {
		return fault.New(fault.Usage, "names no file").WithHint("write * for every file, or check the variable that it came from")
	}
	if !ignore.Valid(slashes().ReplaceAllString(text, "/")) {
		return fault.New(fault.Usage, "can match nothing: a [ is never closed, or a backslash ends it").
			WithHint(`write \[ and \\ for those in a name`)
	}
	return nil
}

var slashes = lazyPattern(`//+`)

// expandBraces does what a shell does with "{a,b}". Braces with no comma are part of a name.
func expandBraces(text string) ([]string, error) {
	var done []string
	for pending := []string{text}; len(pending) > 0; {
		next := pending[0]
		choices, err := expandOnce(next)
		if err != nil {
			return nil, err
		}
		if choices == nil {
			done = append(done, next)
		}
		pending = append(choices, pending[1:]...)
		if len(done)+len(pending) > maxReadings {
			return nil, fault.New(fault.Usage, "stands for more than %d globs", maxReadings).WithHint("use fewer braces, or a *")
		}
	}
	return done, nil
}

// expandOnce expands the first list in braces that closes, and returns nil if there is none.
func expandOnce(text string) (choices []string, err error) {
	plain := masked(text)
	var open []int
	for i, c := range []byte(plain) {
		if c == '{' {
			open = append(open, i)
		}
		if c != '}' || len(open) == 0 {
			continue
		}
		start := open[len(open)-1]
		open = open[:len(open)-1]
		if items := splitOutside(text[start+1:i], ','); len(items) > 1 {
			for _, item := range items {
				choices = append(choices, text[:start]+strings.TrimSpace(item)+text[i+1:])
			}
			return choices, nil
		}
	}
	if len(open) > 0 && strings.Contains(plain[open[0]:], ",") {
		return nil, fault.New(fault.Usage, "has a { that is never closed").WithHint(`close it, or write \{ for a brace in a name`)
	}
	return nil, nil
}

// looseForms are well-formed globs that are often meant in another way.
var looseForms = []struct {
	form  func() *regexp.Regexp
	meant string
}{
	{lazyPattern(`\.\{(\w+)\}`), ".$1"},             // *.{sql}
	{lazyPattern(`/\*\*([^/*])`), "/**/*$1"},        // data/**.sql
	{lazyPattern(`([^\\/])\\\*`), "$1/*"},           // data\*.sql
	{lazyPattern(`\[[^\]]*[^\x00-\x7f].*?\]`), "*"}, // caf[éè], since a set matches one byte
}

// looseReadings returns those other meanings of globs that keep files home.
func looseReadings(globs []string) (more []string) {
	for _, glob := range globs {
		for _, loose := range looseForms {
			if loose.form().MatchString(glob) {
				more = append(more, loose.form().ReplaceAllString(glob, loose.meant))
			}
		}
	}
	return more
}
