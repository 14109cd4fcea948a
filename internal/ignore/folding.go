package ignore

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Folding says which spellings of a name count as the same name.
type Folding struct {
	// Case is git's core.ignoreCase, which knows only ASCII.
	Case bool
	// Unicode is git's core.precomposeUnicode: "é" as one code point, or as two.
	Unicode bool
	// allLetters extends Case to every alphabet.
	allLetters bool
}

const (
	caseHeader    = "# ferry: ignore rules match in any letter case\n"
	unicodeHeader = "# ferry: ignore rules match in any Unicode form\n"
)

// Header returns comment lines to put at the top of a tree's first ignore file, which holds its excludes. Rules
// that start with that file fold names as f says, in that file and in all later ones. This way the folding travels
// with the excludes, to the node and into the record of a run.
func (f Folding) Header() []byte {
	var header []byte
	if f.Case {
		header = append(header, caseHeader...)
	}
	if f.Unicode {
		header = append(header, unicodeHeader...)
	}
	return header
}

func readHeader(text string) (f Folding) {
	text, f.Case = strings.CutPrefix(text, caseHeader)
	f.Unicode = strings.HasPrefix(text, unicodeHeader)
	return f
}

// Key returns a text that two paths share if f takes them for the same.
func (f Folding) Key(path string) string {
	path = f.beyondASCII(path)
	if f.Case {
		return lowerASCII(path)
	}
	return path
}

// beyondASCII applies the part of Key that is safe on a pattern's text. The case of ASCII letters is left to the
// parser, which understands brackets and escapes.
func (f Folding) beyondASCII(text string) string {
	if !f.Unicode || isASCII(text) {
		return text
	}
	if f.allLetters {
		text = cases.Fold().String(norm.NFD.String(text))
	}
	return norm.NFC.String(text)
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// Withholding is Globs for patterns that keep files at home, where matching too little is the worse mistake. Each
// pattern also matches in any letter case and Unicode form, and with its brackets read as plain text, as in
// "app/[id]/key". A pattern that starts with "!" lets files out, so it matches only as it is written.
func Withholding(patterns []string) *Rules {
	var rules *Rules
	for len(patterns) > 0 {
		negated := strings.HasPrefix(patterns[0], "!")
		count := 1
		for count < len(patterns) && strings.HasPrefix(patterns[count], "!") == negated {
			count++
		}
		if !negated {
			rules = rules.withWide(patterns[:count])
		}
		// Folding makes "[!a]" match less, so each pattern is also added exactly as it is written.
		rules = rules.WithGlobs(patterns[:count])
		patterns = patterns[count:]
	}
	return rules
}

// withWide adds patterns in their widest reading: in any case and Unicode form, and with brackets also as plain
// text.
func (r *Rules) withWide(patterns []string) *Rules {
	wide := newFile(r, "", Folding{Case: true, Unicode: true, allLetters: true})
	for _, pattern := range patterns {
		text := fromRoot(pattern)
		lower := lowerASCII(text)
		wide.add(lower, text)
		if strings.Contains(text, "[") {
			wide.add(strings.NewReplacer(`\\`, `\\`, `\[`, `\[`, "[", `\[`).Replace(lower), text)
		}
	}
	return wide
}
