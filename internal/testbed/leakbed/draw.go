package leakbed

import (
	"math/rand/v2"
	"regexp/syntax"
	"strings"
	"unicode"
)

// A draft is text that matches a rule's pattern.
type draft struct {
	text string
	// drawn says of each byte whether it was picked from a set of ten or more.
	drawn []bool
}

const shortestCore = 6

// core returns the longest stretch of drawn bytes in secret. Some rules report only a fixed or short part of a token, or nothing.
// It is then that of the whole text.
func (d draft) core(secret string) string {
	if core := d.longestDrawn(secret); len(core) >= shortestCore {
		return core
	}
	return d.longestDrawn(d.text)
}

func (d draft) longestDrawn(secret string) (core string) {
	start := strings.Index(d.text, secret)
	if start < 0 {
		return ""
	}
	for at, end := start, start+len(secret); at < end; at++ {
		if !d.drawn[at] {
			start = at + 1
		} else if at+1-start >= len(core) {
			core = d.text[start : at+1]
		}
	}
	return core
}

// A drawer writes random ASCII text that matches a pattern.
type drawer struct {
	source *rand.Rand
	text   []byte
	drawn  []bool
}

// openEnd is how far past its minimum a repetition without a maximum may go.
const openEnd = 12

func (d *drawer) draw(pattern *syntax.Regexp) {
	switch pattern.Op {
	case syntax.OpLiteral:
		literal := string(pattern.Rune)
		if pattern.Flags&syntax.FoldCase != 0 && d.source.IntN(2) == 0 {
			literal = strings.ToLower(literal)
		}
		d.text = append(d.text, literal...)
		d.drawn = append(d.drawn, make([]bool, len(literal))...)
	case syntax.OpCharClass:
		d.pick(pattern.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		d.pick([]rune{0, unicode.MaxRune})
	case syntax.OpCapture, syntax.OpConcat:
		for _, part := range pattern.Sub {
			d.draw(part)
		}
	case syntax.OpAlternate:
		d.draw(pattern.Sub[d.source.IntN(len(pattern.Sub))])
	case syntax.OpQuest:
		d.repeat(pattern, 0, 1)
	case syntax.OpStar:
		d.repeat(pattern, 0, -1)
	case syntax.OpPlus:
		d.repeat(pattern, 1, -1)
	case syntax.OpRepeat:
		d.repeat(pattern, pattern.Min, pattern.Max)
	default: // anchors and borders of words, which gitleaks checks
	}
}

func (d *drawer) repeat(pattern *syntax.Regexp, least, most int) {
	if most < 0 {
		most = least + openEnd
	}
	for range least + d.source.IntN(most-least+1) {
		d.draw(pattern.Sub[0])
	}
}

// pick writes one character of ranges, which holds the first and last of each. Of "nearly anything" it takes a letter or digit.
func (d *drawer) pick(ranges []rune) {
	isWide := ranges[len(ranges)-1] == unicode.MaxRune
	var choices []byte
	for i := 0; i < len(ranges); i += 2 {
		for c := ranges[i]; c <= min(ranges[i+1], '~'); c++ {
			if unicode.IsLetter(c) || unicode.IsDigit(c) || !isWide && c != '\f' && c != '\r' {
				choices = append(choices, byte(c))
			}
		}
	}
	if len(choices) == 0 {
		choices = []byte{'\n'}
	}
	d.text = append(d.text, choices[d.source.IntN(len(choices))])
	d.drawn = append(d.drawn, len(choices) >= 10)
}
