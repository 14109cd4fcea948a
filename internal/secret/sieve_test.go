package secret

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestTheSieveFindsWhatAPlainSearchDoes(t *testing.T) {
	texts := func(least, most int) *rapid.Generator[string] {
		return rapid.StringOfN(rapid.RuneFrom([]rune("aAb!")), least, most, -1)
	}
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(texts(0, 60).Draw(t, "text"))
		from := rapid.IntRange(0, len(text)).Draw(t, "from")
		to := rapid.IntRange(from, len(text)).Draw(t, "to")
		var rules []contentRule
		var want []Find
		for _, mark := range rapid.SliceOfN(texts(2, 7), 1, 40).Draw(t, "marks") {
			anyCase := rapid.Bool().Draw(t, "any case")
			rules = append(rules, contentRule{mark, anyCase, func(s *search, start, end int) { s.add(mark, start, end) }})
			for at := from; at < to; at++ {
				if startsWith(text[at:], mark) || anyCase && startsWithFold(text[at:], mark) {
					want = append(want, Find{Rule: mark, Start: at, End: at + len(mark)})
				}
			}
		}
		got := newSieve(rules).find(fileContext{}, text, from, to)
		slices.SortFunc(got, compareFinds)
		slices.SortFunc(want, compareFinds)
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
