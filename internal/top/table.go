package top

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/display"
)

// A column is one of the list's.
type column struct {
	head string
	// rank says when the column gets its room, the lowest first.
	rank int
	// least and most bound its width. It grows beyond least only after the columns of its rank have their room.
	least, most int
	right       bool
	cell        func(*ferry.Result) (string, style)

	width int
}

// unknown stands for a figure that no node has told.
const unknown = "-"

// columns returns those that say something of these runs.
func (m *model) columns(rows []*ferry.Result) []*column {
	const unbounded = 1 << 16
	all := []*column{
		{head: "RUN", least: 12, most: 24, cell: func(r *ferry.Result) (string, style) { return nameOf(r), plain }},
		{head: "STATE", least: 9, most: 15, cell: m.stateCell},
		{head: "CHANGES", rank: 1, least: 7, most: 7, right: true, cell: changesCell},
		{head: "TOKENS", rank: 1, least: 6, most: 6, right: true, cell: tokensCell(func(u *ferry.Usage) int64 { return u.Total })},
		{head: "IN", rank: 5, least: 6, most: 6, right: true, cell: tokensCell(func(u *ferry.Usage) int64 { return u.Input })},
		{head: "OUT", rank: 5, least: 6, most: 6, right: true, cell: tokensCell(func(u *ferry.Usage) int64 { return u.Output })},
		{head: "CACHED", rank: 5, least: 6, most: 6, right: true, cell: tokensCell(func(u *ferry.Usage) int64 { return u.Cached })},
		{head: "NODE", rank: 2, least: 8, most: 16, cell: func(r *ferry.Result) (string, style) { return r.Node, plain }},
		{head: "AGE", rank: 2, least: 3, most: 4, right: true, cell: func(r *ferry.Result) (string, style) {
			return age(m.now().Sub(r.StartedAt)), faint
		}},
		{head: "CHECKOUT", rank: 3, least: 8, most: 20, cell: func(r *ferry.Result) (string, style) { return filepath.Base(r.Dir), plain }},
		{head: "BLOCKED", rank: 1, least: 18, most: 32, cell: blockedCell},
		{head: "COMMAND", rank: 4, least: 12, most: unbounded, cell: func(r *ferry.Result) (string, style) { return CommandOf(r), faint }},
	}
	anyRun := func(has func(*ferry.Result) bool) bool { return slices.ContainsFunc(rows, has) }
	isWide := m.width >= 130
	return slices.DeleteFunc(all, func(c *column) bool {
		switch c.head {
		case "IN", "OUT", "CACHED":
			return !isWide || !anyRun(func(r *ferry.Result) bool { return r.Usage != nil })
		case "CHECKOUT":
			return !anyRun(func(r *ferry.Result) bool { return r.Dir != rows[0].Dir })
		case "BLOCKED":
			return !anyRun(func(r *ferry.Result) bool { return isLive(r) && len(r.Blocked) > 0 })
		}
		return false
	})
}

func (m *model) stateCell(r *ferry.Result) (string, style) {
	if doing := m.busy[r.ID]; doing != "" {
		return doing, bold
	}
	return stateOf(r)
}

func changesCell(r *ferry.Result) (string, style) {
	if r.ChangeCount == nil {
		return unknown, faint
	}
	return fmt.Sprint(*r.ChangeCount), plain
}

// tokensCell marks a figure that is only a lower bound.
func tokensCell(count func(*ferry.Usage) int64) func(*ferry.Result) (string, style) {
	return func(r *ferry.Result) (string, style) {
		switch {
		case r.Usage == nil:
			return unknown, faint
		case r.Usage.Partial:
			return display.Brief(count(r.Usage)) + "+", plain
		}
		return display.Brief(count(r.Usage)), plain
	}
}

func blockedCell(r *ferry.Result) (string, style) {
	switch {
	case !isLive(r) || len(r.Blocked) == 0:
		return "", plain
	case len(r.Blocked) > 1:
		return fmt.Sprintf("%d: %s", len(r.Blocked), strings.Join(r.Blocked, ", ")), red
	}
	return r.Blocked[0], red
}

// gap is the room between two columns, and before the first.
const gap = 2

// fit gives the columns their widths, and drops those for which there is no room.
func fit(columns []*column, rows []*ferry.Result, room int) []*column {
	wanted := map[*column]int{}
	for _, c := range columns {
		wanted[c] = len(c.head)
		for _, r := range rows {
			text, _ := c.cell(r)
			wanted[c] = min(max(wanted[c], plain.of(text).width()), c.most)
		}
	}
	byRank := slices.SortedStableFunc(slices.Values(columns), func(a, b *column) int { return cmp.Compare(a.rank, b.rank) })
	for _, c := range byRank {
		if width := min(c.least, wanted[c]); gap+width <= room || c.rank == 0 {
			c.width = width
			room -= gap + width
		}
	}
	for _, c := range byRank {
		if c.width > 0 {
			more := max(min(wanted[c]-c.width, room), 0)
			c.width += more
			room -= more
		}
	}
	return slices.DeleteFunc(columns, func(c *column) bool { return c.width == 0 })
}

// pad returns text in exactly the column's width.
func (c *column) pad(text string) string {
	cut := plain.of(text).cut(c.width)
	if c.right {
		return spaces(c.width-cut.width()) + string(cut)
	}
	return string(cut) + spaces(c.width-cut.width())
}

// table returns the head of the list, and that many rows around the selected one.
func (m *model) table(count int) []line {
	from, to := around(m.board.index(), count, len(m.board.rows))
	rows := m.board.rows[from:to]
	columns := fit(m.columns(rows), rows, m.width)
	var head string
	for _, c := range columns {
		head += spaces(gap) + c.pad(c.head)
	}
	lines := []line{faint.of(head)}
	for _, r := range rows {
		lines = append(lines, m.row(r, columns))
	}
	return lines
}

// around returns the range of count items, out of total, that has the one at index near its middle.
func around(index, count, total int) (from, to int) {
	from = max(min(index-count/2, total-count), 0)
	return from, min(from+count, total)
}

// row marks the selected run and one that waits with signs too, for terminals with no colours.
func (m *model) row(r *ferry.Result, columns []*column) line {
	marks, ground := []rune("  "), plain
	if r.ID == m.board.selected {
		marks[0] = '›'
		ground = reversed
	}
	if statusOf(r) == waiting {
		marks[1] = '!'
	}
	row := ground.of(string(marks))
	for i, c := range columns {
		text, paint := c.cell(r)
		if ground != plain && paint != urgent {
			paint = ground
		}
		if i > 0 {
			row += ground.of(spaces(gap))
		}
		row += paint.of(c.pad(text))
	}
	return row + ground.of(spaces(m.width-row.width()))
}
