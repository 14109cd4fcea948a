package secret

import (
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/ignore"
)

// A nameIndex finds the rule for a path while trying very few. Each rule is indexed by a hash of the first three
// bytes of its glob or, if those hold a star, of the last three.
type nameIndex struct {
	rules                    []nameRule
	byFolder, byStart, byEnd [1 << bucketBits][]uint8 // positions in rules, rising
}

const bucketBits = 10

var builtInNames = sync.OnceValue(func() *nameIndex {
	index := &nameIndex{rules: nameTable()}
	for i, rule := range index.rules {
		bucket := &index.byStart[bucketOf(rule.glob)]
		if strings.Contains(rule.glob, "/") {
			bucket = &index.byFolder[bucketOf(rule.glob)]
		} else if strings.Contains(rule.glob[:3], "*") {
			bucket = &index.byEnd[bucketOf(rule.glob[len(rule.glob)-3:])]
		}
		*bucket = append(*bucket, uint8(i))
	}
	return index
})

// bucketOf hashes three bytes, whatever their letter case.
func bucketOf(s string) uint32 {
	return (uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | 0x202020) * 0x9e3779b1 >> (32 - bucketBits)
}

// find returns the rule for path, or nil. It also tries the name without endings such as ".bak", because a backup
// of a secret is a secret.
func (x *nameIndex) find(path string) *nameRule {
	nameStart := strings.LastIndexByte(path, '/') + 1
	for {
		if rule := x.findExactly(path, nameStart); rule != nil {
			return rule
		}
		end := nameStart + len(withoutBackupSuffix(path[nameStart:]))
		if end == len(path) {
			return nil
		}
		path = path[:end]
		if path[nameStart] == '#' && nameStart+1 < end {
			nameStart++
		}
	}
}

func (x *nameIndex) findExactly(path string, nameStart int) *nameRule {
	best := len(x.rules)
	for at := 0; ; at++ {
		dot := strings.IndexByte(path[at:nameStart], '.')
		if dot < 0 {
			break
		}
		at += dot
		if (at == 0 || path[at-1] == '/') && len(path)-at >= 3 {
			best = x.earliest(x.byFolder[bucketOf(path[at:])], path[at:], best)
		}
	}
	if name := path[nameStart:]; len(name) >= 3 {
		best = x.earliest(x.byStart[bucketOf(name)], name, best)
		best = x.earliest(x.byEnd[bucketOf(name[len(name)-3:])], name, best)
	}
	if best == len(x.rules) {
		return nil
	}
	return &x.rules[best]
}

// earliest returns the first of positions whose rule matches text, if that comes before best.
func (x *nameIndex) earliest(positions []uint8, text string, best int) int {
	for _, i := range positions {
		if rule := &x.rules[i]; int(i) < best && matchFold(rule.glob, text) && (!rule.sparesSource || !isSource(text)) {
			return int(i)
		}
	}
	return best
}

// withoutBackupSuffix takes off one ending that editors, patch or people give a copy.
func withoutBackupSuffix(name string) string {
	if len(name) < 2 {
		return name
	}
	if last := name[len(name)-1]; last == '~' || last == '#' {
		return name[:len(name)-1]
	}
	for _, suffix := range backupSuffixes {
		if dot := len(name) - len(suffix); dot > 0 && lower(name[len(name)-1]) == suffix[len(suffix)-1] &&
			name[dot] == '.' && matchFold(suffix, name[dot:]) {
			return name[:dot]
		}
	}
	return name
}

var backupSuffixes = []string{".bak", ".backup", ".old", ".orig", ".save", ".swp"}

// matchFold matches text, in any ASCII case, against a lower-case glob whose "*" takes any bytes.
func matchFold(glob, text string) bool {
	return ignore.MatchStars(len(glob), text,
		func(i int) bool { return glob[i] == '*' }, func(i int, b byte) bool { return glob[i] == lower(b) })
}

func hasSuffixFold(text, suffix string) bool {
	return len(text) >= len(suffix) && matchFold(suffix, text[len(text)-len(suffix):])
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
