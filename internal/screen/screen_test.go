package screen

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"
)

func TestTerminalShowsWhatAPersonWouldSee(t *testing.T) {
	for _, c := range []struct{ name, output, want string }{
		{"lines scroll", "1\r\n2\r\n3\r\n4", "2|3|4"},
		{"a long line wraps", "0123456789ab", "0123456789|ab"},
		{"the cursor moves", "wait\x1b[3;3Hx\x1b[Hdone", "done||  x"},
		{"colours are dropped", "\x1b[1;38;2;255;0;0mred\x1b[0m", "red"},
		{"the other screen hides the first", "shell\x1b[?1049h\x1b[Hmenu", "menu"},
		{"and gives it back", "shell\x1b[?1049h\x1b[Hmenu\x1b[?1049l", "shell"},
		{"a title shows nothing", "\x1b]0;✳ Claude\aa\x1b]2;✳ Code\x1b\\b", "ab"},
		{"a query waits for no answer", "\x1b[6n\x1b[c\x1b]11;?\aok", "ok"},
		{"wide characters", "日本\x1b[5Gx", "日本x"},
		{"a huge count", "a\x1b[2000000000I\x1b[2000000000X\x1b[H\x1b[2000000000Zb", "b"},
		{"a stray byte starts no sequence", "\x9b2Ja", "�2Ja"},
		{"a region beyond the edge", "\x1b[1;900r\x1b[M\x1b[S\x1b[T" + strings.Repeat("\x00", 256) + "\x1b[Hok", "ok"},
	} {
		for _, size := range []int{1, len(c.output)} {
			terminal := NewTerminal(10, 3)
			for piece := range slices.Chunk([]byte(c.output), size) {
				terminal.Add(0, piece)
			}
			if got := strings.Join(terminal.Lines(), "|"); got != c.want {
				t.Errorf("%s, in pieces of %d: got %q, want %q", c.name, size, got, c.want)
			}
		}
	}
}

func TestPipesShowTheLastLinesOfBothStreams(t *testing.T) {
	var pipes Pipes
	for i := range 2 * mostLines {
		pipes.Add(0, fmt.Appendln(nil, i))
	}
	pipes.Add(0, []byte("\x1b[32mok\x1b[0m\tun"))
	pipes.Add(1, []byte("warning\r\n10%\r"))
	pipes.Add(0, []byte("broken\n"))
	pipes.Add(1, []byte("20%\r"))
	lines := pipes.Lines()
	want := []string{"399", "warning", "ok      unbroken", "20%"}
	if len(lines) != mostLines+1 || !slices.Equal(lines[mostLines-3:], want) {
		t.Errorf("got %d lines that end in %q, want %q", len(lines), lines[len(lines)-4:], want)
	}
}

func FuzzLinesHaveNoControlCharacters(f *testing.F) {
	f.Add([]byte("a\x1b]52;c;eA==\a\u009b2J\u202eb\x07\x08\x1b[999b\x1bP\x1b\\\xff"))
	f.Fuzz(func(t *testing.T, output []byte) {
		for _, screen := range []Screen{NewTerminal(20, 5), new(Pipes)} {
			screen.Add(0, output)
			if text := strings.Join(screen.Lines(), ""); strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("%T shows %q", screen, text)
			}
		}
	})
}
