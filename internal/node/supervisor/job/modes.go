//go:build linux

package job

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// terminalModes follows what a program has asked of its terminal, such as the
// other screen or mouse reports. A program that paints again does not ask
// again, so a terminal that attaches later has to be told.
type terminalModes struct {
	mu sync.Mutex
	// latest has, by mode, the sequence that last set or reset it.
	latest map[string]string
	// tail is the end of the last write, in case a sequence was split.
	tail []byte
}

var (
	modeSequence = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b(?:\[\?([0-9;]{1,40})([hl])|[=>])`) })
	// followedModes have the value that a terminal starts with.
	followedModes = map[string]string{
		"1": "l", "25": "h", "47": "l", "1047": "l", "1049": "l",
		"1000": "l", "1002": "l", "1003": "l", "1004": "l", "1006": "l", "2004": "l",
	}
)

// Write never fails.
func (m *terminalModes) Write(output []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest == nil {
		m.latest = map[string]string{}
	}
	text := append(m.tail, output...)
	for _, found := range modeSequence().FindAllSubmatch(text, -1) {
		if found[1] == nil {
			m.latest["keypad"] = strings.TrimSuffix(string(found[0]), "\x1b>")
		}
		for mode := range strings.SplitSeq(string(found[1]), ";") {
			if initial, followed := followedModes[mode]; followed && initial != string(found[2]) {
				m.latest[mode] = "\x1b[?" + mode + string(found[2])
			} else {
				delete(m.latest, mode)
			}
		}
	}
	const longest = 48
	m.tail = slices.Clone(text[max(0, len(text)-longest):])
	return len(output), nil
}

// replay returns the sequences that bring a new terminal to the same modes.
func (m *terminalModes) replay() (sequences []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mode := range slices.Sorted(maps.Keys(m.latest)) {
		sequences = append(sequences, m.latest[mode]...)
	}
	return sequences
}
