package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestTheSanitizerShowsEveryControlCharacterAndAddsColours(t *testing.T) {
	for _, c := range []struct {
		how         diffSanitizer
		given, want string
	}{
		{diffSanitizer{}, "+\tnaïve\x1b[31m\n\n\x1b[2K\r\x9b\u202e\n", "+\tnaïve\\x1b[31m\n\n" + `\x1b[2K\r\x9b\u202e` + "\n"},
		{
			diffSanitizer{color: true}, "diff a\n--- a\n@@ 1\n--- old\n+new\n same\ndiff b\n+++ b\n",
			"\x1b[1mdiff a\x1b[0m\n--- a\n\x1b[36m@@ 1\x1b[0m\n\x1b[31m--- old\x1b[0m\n\x1b[32m+new\x1b[0m\n same\n" +
				"\x1b[1mdiff b\x1b[0m\n+++ b\n",
		},
		{diffSanitizer{
			color: true, stat: true,
		}, " c++ | 3 ++-\n create c++\n", " c++ | 3 \x1b[32m++\x1b[0m\x1b[31m-\x1b[0m\n create c++\n"},
	} {
		for size := 1; size <= len(c.given); size++ {
			var got strings.Builder
			out := c.how
			out.to = &got
			for chunk := range slices.Chunk([]byte(c.given), size) {
				if _, err := out.Write(chunk); err != nil {
					t.Fatal(err)
				}
			}
			if got.String() != c.want {
				t.Fatalf("%q, in writes of %d bytes: %q", c.given, size, &got)
			}
		}
	}
}
