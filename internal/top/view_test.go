package top

import (
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	tea "charm.land/bubbletea/v2"

	"github.com/ferry/ferry"
)

func TestTheViewAt80By24HasWhatTheUserLooksFor(t *testing.T) {
	asks, stuck := live("login-form", ferry.Waiting), live("upgrade-deps", ferry.Working, "registry.npmjs.org")
	asks.Usage = &ferry.Usage{Input: 1200, Output: 300, Cached: 40_000, Total: 41_500}
	stuck.Usage = &ferry.Usage{Total: 70, Partial: true}
	asks.ChangeCount = new(3)
	d := newDesk(t, stuck, asks, onDeadNode("日本語の名前"))
	d.screen = []string{"Do you want to proceed?"}
	d.work()
	d.shows(
		"\n  RUN           STATE      CHANGES  TOKENS  NODE   AGE  BLOCKED",
		"\n›!login-form    waiting          3   41.5k  local   5m",
		"\n  upgrade-deps  working          -     70+  local   5m  registry.npmjs.org",
		"\n  日本語の名前  no answer        -       -  local   5m",
		"tokens: 1200 in, 300 out, 40000 cached\nDo you want to proceed?",
		"\nenter attach  s shell  x stop  d diff",
	)
	d.press("G")
	d.shows("far cannot say how the run is doing\nhint: check the node")
}

func TestAnEmptyViewSaysWhatToDo(t *testing.T) {
	d := newDesk(t, ended("old", ferry.Landed, 2*time.Hour))
	d.press("down", "tab", "enter", "x", "y", "d", "space", "z")
	d.did()
	d.shows("ferry run -d", "Press A for 1 older run.")
}

// Every text that comes from a run is hostile here, and every mode is shown at every size.
func TestTheViewFitsAnyTerminalAndPassesOnNoControl(t *testing.T) {
	const hostile = "\x1b]52;c;eA==\x07\x1b[8m\x1b[2J\r\n\u009b\u202e\xff 日本語 👩‍👩‍👧 e\u0301 "
	r := live(hostile, ferry.Waiting, hostile, "a.test", strings.Repeat("long.", 40)+"test")
	r.Node, r.Dir, r.Agent, r.Command = hostile, hostile, hostile, []string{hostile}
	r.Usage = &ferry.Usage{Input: 1 << 62}
	r.Error = &ferry.Error{Message: hostile, Hint: hostile}
	d := newDesk(t, r, live("other", ""))
	d.screen = []string{strings.Repeat(hostile, 9)}
	d.diff = "@@ \n+" + strings.Repeat(hostile, 9)
	d.err = r.Error
	d.deliver(noticeMsg(hostile))
	ownColours := regexp.MustCompile("\x1b\\[(|1|2|7|3[1-6]|30;103)m")
	for _, key := range []string{"", "d", "a", "down", "y", "x", "n", "z", "?"} {
		d.press(key)
		d.work()
		for _, size := range [][2]int{{1, 1}, {2, 2}, {10, 4}, {20, 6}, {41, 12}, {80, 24}, {250, 70}} {
			d.deliver(tea.WindowSizeMsg{Width: size[0], Height: size[1]})
			rows := strings.Split(d.model.View().Content, "\n")
			if len(rows) != size[1] {
				t.Errorf("after %q at %v there are %d rows", key, size, len(rows))
			}
			for _, row := range rows {
				isControl := func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }
				if line(row).width() > size[0] || strings.ContainsFunc(ownColours.ReplaceAllString(row, ""), isControl) {
					t.Errorf("after %q at %v there is the row %q", key, size, row)
				}
			}
		}
	}
}
