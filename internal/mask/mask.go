package mask

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/secret"
)

// ErrAmbiguous is the error for content whose secrets could not be put back exactly.
var ErrAmbiguous = errors.New("it cannot be masked")

// Mask returns content with a placeholder for each find, and remembers that
// those belong to the file at path.
func (l *Ledger) Mask(path string, standing secret.Standing, content []byte, finds []secret.Find) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	masked := bytes.Clone(content)
	for _, find := range finds {
		value := content[find.Start:find.End]
		placeholder, ok := l.placeholder(find, value)
		if !ok {
			return nil, ErrAmbiguous
		}
		copy(masked[find.Start:], placeholder)
		l.add(path, entry{
			Placeholder: placeholder,
			Value:       string(value),
			Rule:        find.Rule,
			Private:     standing != secret.Pushed,
		})
	}
	// The file may already hold the text of a placeholder, which Restore would wrongly replace.
	if !bytes.Equal(l.restore(path, masked), content) {
		return nil, ErrAmbiguous
	}
	return masked, nil
}

// placeholder returns a placeholder for value that stands for no other value. Short ones may need a few tries.
func (l *Ledger) placeholder(find secret.Find, value []byte) (string, bool) {
	const tries = 16
	for try := range byte(tries) {
		placeholder := string(secret.Placeholder(append(slices.Clip(l.key), try), find, value))
		other, taken := l.values[placeholder]
		if placeholder != string(value) && (!taken || other == string(value)) {
			return placeholder, true
		}
	}
	return "", false
}

// MaskOneWay masks text that never comes home, such as a commit's message.
func (l *Ledger) MaskOneWay(content []byte, finds []secret.Find) []byte {
	masked := bytes.Clone(content)
	for _, find := range finds {
		copy(masked[find.Start:find.End], secret.Placeholder(l.key, find, content[find.Start:find.End]))
	}
	return masked
}

// Restore puts back the secrets that were taken from the file at path. Any other placeholder stays.
func (l *Ledger) Restore(path string, content []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.restore(path, content)
}

func (l *Ledger) restore(path string, content []byte) []byte {
	restorer := l.restorers[path]
	if restorer == nil {
		// Where one placeholder starts with another, the longer is meant.
		entries := slices.SortedFunc(slices.Values(l.content.Files[path]), func(a, b entry) int {
			return cmp.Compare(len(b.Placeholder), len(a.Placeholder))
		})
		var pairs []string
		for _, e := range entries {
			pairs = append(pairs, e.Placeholder, e.Value)
		}
		restorer = strings.NewReplacer(pairs...)
		l.restorers[path] = restorer
	}
	return []byte(restorer.Replace(string(content)))
}

// Placeholders finds the placeholders of a ledger in any file.
type Placeholders struct {
	texts   *textSet
	origins map[string][]string
}

// Placeholders returns those that the ledger has now.
func (l *Ledger) Placeholders() *Placeholders {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &Placeholders{texts: newTextSet(), origins: map[string][]string{}}
	for path, entries := range l.content.Files {
		for _, e := range entries {
			p.texts.add(e.Placeholder)
			p.origins[e.Placeholder] = append(p.origins[e.Placeholder], path)
		}
	}
	return p
}

// In returns each placeholder in content, with the paths of the files that it was made for.
func (p *Placeholders) In(content []byte) map[string][]string {
	found := map[string][]string{}
	p.texts.each(content, func(_ int, placeholder string) {
		found[placeholder] = slices.Sorted(slices.Values(p.origins[placeholder]))
	})
	return found
}
