package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestTameLetsOnlyGitsColoursThrough(t *testing.T) {
	const given = "\x1b[32m+\tnaïve\x1b[m\n\x1b[2K\x1b[8m\r\x9b\u202e\n"
	const want = "\x1b[32m+\tnaïve\x1b[m\n" + `\x1b[2K\x1b[8m\r\x9b\u202e` + "\n"
	for size := 1; size <= len(given); size++ {
		var got strings.Builder
		out := tame{to: &got}
		for chunk := range slices.Chunk([]byte(given), size) {
			if _, err := out.Write(chunk); err != nil {
				t.Fatal(err)
			}
		}
		if got.String() != want {
			t.Fatalf("in writes of %d bytes: %q", size, &got)
		}
	}
}
