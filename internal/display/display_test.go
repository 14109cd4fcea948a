package display

import "testing"

func TestBrief(t *testing.T) {
	for n, want := range map[int64]string{
		0: "0", 9999: "9999", 10_000: "10.0k", 99_999: "99.9k", 999_999: "999k", 1_000_000: "1.0M", 1<<63 - 1: "9.2E",
	} {
		if got := Brief(n); got != want {
			t.Errorf("Brief(%d) = %q, and not %q", n, got, want)
		}
	}
}
