package mcp

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/excerpt"
	"github.com/ferry/ferry/internal/fault"
)

func callWithLimit(limit int) *call {
	return newCall(&server{Settings: Settings{MaxOutput: limit}}, nil)
}

func TestAnExcerptKeepsBothEnds(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       output
	}{
		{"nothing", "", output{}},
		{"just the limit", "12345678", output{Output: "12345678"}},
		{"one more", "123456789", output{"12\n[ferry cut 1 of 9 bytes here]\n456789", true}},
		{"much more", "ab" + strings.Repeat("-", 100) + "uvwxyz", output{"ab\n[ferry cut 100 of 108 bytes here]\nuvwxyz", true}},
		{"no character is cut in two", "aé---é12345", output{"a\n[ferry cut 7 of 13 bytes here]\n12345", true}},
		{"bytes that are no text", "a\xffb", output{Output: "a?b"}},
	} {
		for _, size := range []int{1, 3, 1000} {
			e := &excerpt.Writer{Limit: 8}
			for piece := range slices.Chunk([]byte(c.text), size) {
				_, _ = e.Write(piece)
			}
			if got := outputOf(e); got != c.want {
				t.Errorf("%s, in writes of %d: got %+v, want %+v", c.name, size, got, c.want)
			}
		}
	}
}

func TestPagesAddUpToTheText(t *testing.T) {
	const text = "one, två, 三, four"
	c := callWithLimit(4)
	var got string
	for p := (page{Truncated: true}); p.Truncated; got += p.Text {
		w, err := c.window(p.NextOffset)
		if err != nil {
			t.Fatal(err)
		}
		for piece := range slices.Chunk([]byte(text), 3) {
			_, _ = w.Write(piece)
		}
		p = c.page(w)
		if p.Text == "" || len(p.Text) > 4 || p.TotalBytes != int64(len(text)) {
			t.Fatalf("after %q came the page %+v", got, p)
		}
	}
	if got != text {
		t.Errorf("the pages add up to %q", got)
	}
	if _, err := c.window(-1); err == nil {
		t.Error("a negative offset was taken")
	}
}

func TestAListCountsWhatItCuts(t *testing.T) {
	for _, c := range []struct{ lines, want []string }{
		{nil, nil},
		{[]string{"1234", "5678"}, []string{"1234", "5678"}},
		{[]string{"1234", "5678", "9", "0"}, []string{"1234", "5678", "[ferry cut 2 more of 4]"}},
		{[]string{"123456789"}, []string{"12\n[ferry cut 1 of 9 bytes here]\n456789"}},
	} {
		if got := callWithLimit(64).list(c.lines); !slices.Equal(got, c.want) {
			t.Errorf("%q became %q, want %q", c.lines, got, c.want)
		}
	}
}

func TestAnErrorEndsInItsKind(t *testing.T) {
	for _, c := range []struct {
		err  error
		want string
	}{
		{&ferry.Error{Kind: ferry.KindConflict, Message: "held", Hint: "merge"}, "held\nhint: merge\nkind: conflict"},
		{fault.New(fault.Usage, "none").WithKind(fault.NoSession).WithHint("start it"), "none\nhint: start it\nkind: no_session"},
		{fault.New(fault.Usage, "too many"), "too many\nkind: usage"},
		{errors.New("broken"), "broken\nkind: transfer"},
		{errors.New(strings.Repeat("x", 5000)), "xxx\nkind: transfer"},
	} {
		if got := callWithLimit(1024).explain(c.err); !strings.HasSuffix(got, c.want) || len(got) > 1100 {
			t.Errorf("got %q, want it to end in %q", got, c.want)
		}
	}
}
