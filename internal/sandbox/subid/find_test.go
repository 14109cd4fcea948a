//go:build linux

package subid

import "testing"

func TestTheRangeOfAUser(t *testing.T) {
	for _, c := range []struct {
		name, text  string
		first, free int
	}{
		{"no file", "", 0, 100000},
		{"by name", "bob:100000:65536\nann:165536:65536\n", 165536, 231072},
		{"by number", "1000:200000:65536", 200000, 265536},
		{"only another's", "anna:100000:65536\n", 0, 165536},
		{"a small range is passed over", "ann:100000:1000\nann:300000:70000\n", 300000, 370000},
		{"comments and CRLF", "# ann:1:65536\r\n\r\nann:100000:65536\r\n", 100000, 165536},
		{"one that has root", "ann:0:65536\n", 0, 100000},
	} {
		if first, free := firstOf(c.text, "ann", "1000"), firstFree(c.text); first != c.first || free != c.free {
			t.Errorf("%s: the range starts at %d and the free ids at %d, want %d and %d", c.name, first, free, c.first, c.free)
		}
	}
}
