package landing

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/ferry/ferry/internal/tree"
)

// FoldName returns a key that is the same for all names that some filesystem
// takes for one.
func FoldName(name string) string {
	if !utf8.ValidString(name) {
		return name
	}
	if !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(name)
	}
	return norm.NFD.String(cases.Fold().String(norm.NFD.String(strings.Map(tree.DropIgnorable, name))))
}

// respell returns name in another case, or name itself if it has no other. It
// prefers ASCII letters, which every case-insensitive filesystem folds.
func respell(name string) string {
	for _, limit := range []rune{unicode.MaxASCII, unicode.MaxRune} {
		for i, r := range name {
			other := unicode.ToUpper(r)
			if other == r {
				other = unicode.ToLower(r)
			}
			if r <= limit && other != r {
				return name[:i] + string(other) + name[i+utf8.RuneLen(r):]
			}
		}
	}
	return name
}

// A speller finds out how the entries of one folder are really spelled. It
// reads the folder only if that answers to a second spelling of a name.
type speller struct {
	in     folder
	exact  map[string]bool
	folded map[string]string
}

// spelling returns the name of the entry that answers to name.
func (s *speller) spelling(name string) (string, error) {
	if s.exact == nil {
		answers := func(other string) bool {
			exists, _ := place{s.in, other}.exists()
			return exists
		}
		others := []string{respell(name), norm.NFC.String(name), norm.NFD.String(name)}
		if !slices.ContainsFunc(others, func(other string) bool { return other != name && answers(other) }) {
			return name, nil
		}
		names, err := s.in.list()
		if err != nil {
			return "", err
		}
		s.exact = map[string]bool{}
		s.folded = map[string]string{}
		for _, entry := range names {
			s.exact[entry] = true
			s.folded[FoldName(entry)] = entry
		}
	}
	if twin := s.folded[FoldName(name)]; twin != "" && !s.exact[name] {
		return twin, nil
	}
	return name, nil
}

// foldsCase reports whether the folder at path ignores case, without writing
// to it: it asks for an entry in another case. A folder that is missing or has
// no telling entry is taken to be like its parent. If none can tell, twins
// are caught later, by a move that refuses to replace.
func foldsCase(root folder, path string) bool {
	if dir, err := root.descend(path); err == nil {
		defer dir.close()
		names, _ := dir.list()
		for _, name := range names {
			if other := respell(name); other != name {
				answers, _ := place{dir, other}.exists()
				return answers && !slices.Contains(names, other)
			}
		}
	}
	return path != "" && foldsCase(root, tree.Parent(path))
}
