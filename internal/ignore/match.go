package ignore

import "strings"

// A pattern is one line of an ignore file. With core.ignoreCase it is compiled
// to match paths in lower case.
type pattern struct {
	text       string
	negated    bool
	folderOnly bool
	// An anchored pattern matches the whole path; any other has one segment,
	// which matches the last name.
	anchored bool
	segments []segment
}

// A segment matches one name: prefix, then middle, then suffix.
// With anyDepth it is "**" instead, and matches any number of names.
type segment struct {
	anyDepth       bool
	prefix, suffix string
	middle         []element
}

// An element is a star, one byte of set, or else the one byte char.
type element struct {
	star bool
	char byte
	set  *byteSet
}

func (e element) isLiteral() bool { return !e.star && e.set == nil }

func (e element) accepts(c byte) bool {
	if e.set != nil {
		return e.set.has(c)
	}
	return e.char == c
}

func (s *segment) isLiteral() bool { return !s.anyDepth && len(s.middle) == 0 }

// matches takes a path with no trailing slash, and its last name.
func (p *pattern) matches(path, name string, isFolder bool) bool {
	if p.folderOnly && !isFolder {
		return false
	}
	return p.segments[len(p.segments)-1].matches(name) && (!p.anchored || matchNames(p.segments, path))
}

// leadsInto reports whether an anchored pattern agrees with folder as far as both go.
func (p *pattern) leadsInto(folder string) bool {
	for i := 0; i < len(p.segments) && folder != "" && !p.segments[i].anyDepth; i++ {
		var name string
		name, folder, _ = strings.Cut(folder, "/")
		if !p.segments[i].matches(name) {
			return false
		}
	}
	return true
}

func (s *segment) matches(name string) bool {
	end := len(name) - len(s.suffix)
	return end >= len(s.prefix) && strings.HasPrefix(name, s.prefix) && name[end:] == s.suffix &&
		matchBytes(s.middle, name[len(s.prefix):end])
}

func matchBytes(elements []element, text string) bool {
	// Matching from the end first settles "*.py[cod]" without a search.
	for len(elements) > 0 && !elements[len(elements)-1].star {
		if text == "" || !elements[len(elements)-1].accepts(text[len(text)-1]) {
			return false
		}
		elements = elements[:len(elements)-1]
		text = text[:len(text)-1]
	}
	return MatchStars(len(elements), text,
		func(i int) bool { return elements[i].star }, func(i int, b byte) bool { return elements[i].accepts(b) })
}

// MatchStars matches text against a pattern of count elements. Each element is either a star, which takes any
// bytes, or accepts a single byte. Two stars must not be adjacent.
//
// After a mismatch it retries only the latest star. Whatever more an earlier star could take, the latest can take
// too, so no match is lost and no case takes exponential time.
func MatchStars(count int, text string, isStar func(int) bool, accepts func(int, byte) bool) bool {
	next := 0
	retryNext, retryAt := -1, 0
	for at := 0; at < len(text); {
		switch {
		case next < count && isStar(next):
			next++
			if next == count {
				return true
			}
			retryNext = next
			retryAt = at
		case next < count && accepts(next, text[at]):
			next++
			at++
		case retryNext >= 0:
			retryAt++
			next = retryNext
			at = retryAt
		default:
			return false
		}
	}
	return next == count || next == count-1 && isStar(next)
}

// matchNames works like MatchStars, with names in place of bytes and "**" in place of the star. The last segment
// is never "**".
func matchNames(segments []segment, path string) bool {
	next := 0
	retryNext, retryPath := -1, ""
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case next < len(segments) && segments[next].anyDepth:
			next++
			retryNext = next
			retryPath = path
		case next < len(segments) && segments[next].matches(name):
			next++
			path = rest
		case retryNext >= 0:
			_, retryPath, _ = strings.Cut(retryPath, "/")
			next = retryNext
			path = retryPath
		default:
			return false
		}
	}
	return next == len(segments)
}
