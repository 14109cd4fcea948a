package landing

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestWithout(t *testing.T) {
	// Each letter is a line.
	text := func(letters string) []byte {
		return []byte(strings.Join(strings.SplitAfter(letters, ""), "\n") + "\n"[:min(len(letters), 1)])
	}
	for _, c := range []struct{ name, before, after, now, want string }{
		{"no edit since", "abc", "aXc", "aXc", "abc"},
		{"an edit elsewhere stays", "abcde", "aXcde", "aXcdU", "abcdU"},
		{"an edit of the next line stays", "abc", "aXc", "aXU", "abU"},
		{"both append", "a", "aX", "aXU", "aU"},
		{"a line in the midst of added ones stays", "ab", "aXYb", "aXUYb", "aUb"},
		{"a line that both changed stays as it is now", "abc", "aXc", "aUc", "aUc"},
		{"a deleted line comes back", "abc", "ac", "Uac", "Uabc"},
		{"a deleted line that is back already is not doubled", "abc", "ac", "abc", "abc"},
		{"a deletion since stays", "abcd", "Xbcd", "Xbc", "abc"},
		{"of a new file only the later lines stay", "", "XY", "XUY", "U"},
		{"lines that repeat", "aaaa", "aaXaa", "UaaXaaU", "UaaaaU"},
	} {
		if got, ok := Without(text(c.before), text(c.after), text(c.now)); !ok || string(got) != string(text(c.want)) {
			t.Errorf("%s: got %q, want %q", c.name, got, text(c.want))
		}
	}
	if got, _ := Without([]byte("a"), []byte("a\nX\n"), []byte("a\nX\nU\n")); string(got) != "a\nU\n" {
		t.Errorf("a last line with no end gave %q", got)
	}
	if _, ok := Without(nil, []byte("a\x00"), nil); ok {
		t.Error("a binary file passed for text")
	}
}

func TestPromise4WithoutKeepsEveryLaterLineAndNoneOfTheEditsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		edit := func(lines []string, author string) (edited []string) {
			for i, line := range append(slices.Clone(lines), "") {
				if rapid.IntRange(0, 3).Draw(t, "add") == 0 {
					edited = append(edited, fmt.Sprintln(author, i))
				}
				if line != "" && rapid.IntRange(0, 4).Draw(t, "drop") != 0 {
					edited = append(edited, line)
				}
			}
			return edited
		}
		before := rapid.SliceOfN(rapid.SampledFrom([]string{"a\n", "b\n", "c\n", "d\n", "e\n"}), 0, 12).Draw(t, "before")
		after := edit(before, "agent")
		now := edit(after, "user")
		join := func(lines []string) []byte { return []byte(strings.Join(lines, "")) }
		got, _ := Without(join(before), join(after), join(now))
		isNotUsers := func(line string) bool { return !strings.HasPrefix(line, "user") }
		hasUsers := slices.Equal(slices.DeleteFunc(linesOf(got), isNotUsers), slices.DeleteFunc(now, isNotUsers))
		if !hasUsers || strings.Contains(string(got), "agent") {
			t.Fatalf("got %q", got)
		}
		if same, _ := Without(join(before), join(after), join(after)); string(same) != string(join(before)) {
			t.Fatalf("with no later edit, got %q", same)
		}
	})
}
