package mask

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

const (
	// maxWithheld limits how many values of withheld files a ledger keeps.
	maxWithheld = 10_000
	// maxPerFile limits how many of them come from one file.
	maxPerFile = 500
)

// Learn remembers the secret values of a withheld file, so that they are also masked in other files that repeat
// them.
func (l *Ledger) Learn(path string, values [][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, value := range values[:min(len(values), maxPerFile)] {
		if _, known := l.content.Withheld[string(value)]; !known && len(l.content.Withheld) < maxWithheld {
			l.content.Withheld[string(value)] = path
			l.changed = true
		}
	}
}

// Known finds secrets by their values, wherever they appear. That is needed because a rule may recognise a
// password only by the text around it, and a command can change that text.
type Known struct {
	// Digest changes with the values that are sought in every file.
	Digest string

	everywhere *textSet
	rules      map[string]string
	files      map[string][]entry
}

// Known returns the values to look for in content that no remote has. A file is searched for its own
// secrets, for those of withheld files, and for every distinctive one that was masked before it was pushed.
func (l *Ledger) Known() *Known {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := &Known{everywhere: newTextSet(), rules: map[string]string{}, files: maps.Clone(l.content.Files)}
	for path, entries := range l.content.Files {
		for _, e := range entries {
			if e.Private && isDistinctive(e.Value) {
				k.rules[e.Value] = max(k.rules[e.Value], secretOf(path))
			}
		}
	}
	for value, path := range l.content.Withheld {
		k.rules[value] = secretOf(path)
	}
	values := slices.Sorted(maps.Keys(k.rules))
	for _, value := range values {
		k.everywhere.add(value)
	}
	k.Digest = state.Key(values...)
	return k
}

func secretOf(path string) string { return fmt.Sprintf("a secret of %q", path) }

// isDistinctive reports whether a value is unlikely to stand in another file by chance.
func isDistinctive(value string) bool {
	return len(value) >= 10 && strings.ContainsAny(value, "0123456789") && strings.Trim(value, "0123456789") != ""
}

// Add returns finds together with the known values in content, which is a version of the file at path.
func (k *Known) Add(path string, content []byte, finds []secret.Find) []secret.Find {
	var more []secret.Find
	note := func(start int, value, rule string) {
		more = append(more, secret.Find{Rule: rule, Start: start, End: start + len(value)})
	}
	for _, e := range k.files[path] {
		for from := 0; ; {
			at := bytes.Index(content[from:], []byte(e.Value))
			if at < 0 {
				break
			}
			note(from+at, e.Value, e.Rule)
			from += at + len(e.Value)
		}
	}
	k.everywhere.each(content, func(start int, value string) { note(start, value, k.rules[value]) })
	if len(more) == 0 {
		return finds
	}
	return numberLines(content, Merge(finds, more))
}

// A Watcher looks for the known values in what is written to it.
type Watcher struct {
	known *Known
	// tail is the end of the earlier writes, where a value may have begun.
	tail []byte
	// Rule is the rule of the first value that was found, or "".
	Rule string
}

// Watch returns a Watcher, for content that is too large to hold.
func (k *Known) Watch() *Watcher { return &Watcher{known: k} }

func (w *Watcher) Write(p []byte) (int, error) {
	texts := w.known.everywhere
	if w.Rule != "" || texts.longest == 0 {
		return len(p), nil
	}
	w.tail = append(w.tail, p...)
	texts.each(w.tail, func(_ int, value string) { w.Rule = cmp.Or(w.Rule, w.known.rules[value]) })
	w.tail = append(w.tail[:0], w.tail[max(0, len(w.tail)-texts.longest):]...)
	return len(p), nil
}

// Merge returns finds that are sorted and disjoint, and cover every byte that a and b cover. Where both have a
// find for the same bytes, the one from a is kept.
func Merge(a, b []secret.Find) (merged []secret.Find) {
	all := slices.Concat(a, b)
	slices.SortStableFunc(all, func(x, y secret.Find) int { return cmp.Or(cmp.Compare(x.Start, y.Start), cmp.Compare(y.End, x.End)) })
	for _, find := range all {
		if last := len(merged) - 1; last >= 0 && find.Start < merged[last].End {
			merged[last].End = max(merged[last].End, find.End)
			continue
		}
		merged = append(merged, find)
	}
	return merged
}

func numberLines(content []byte, finds []secret.Find) []secret.Find {
	line, counted := 1, 0
	for i := range finds {
		line += bytes.Count(content[counted:finds[i].Start], []byte{'\n'})
		counted = finds[i].Start
		finds[i].Line = line
	}
	return finds
}
