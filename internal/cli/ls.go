package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/display"
	"github.com/ferry/ferry/internal/glance"
	"github.com/ferry/ferry/internal/runs"
)

func (a *app) lsVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ls", Short: "List this checkout's live, held and recent runs", Args: cobra.NoArgs,
		Example: "  ferry ls\n  ferry ls --all\n  ferry ls --json",
	}
	everything := cmd.Flags().BoolP("all", "a", false, "list every run of every checkout, as --json always does")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, dir, total := cmd.Context(), "", 0
		if !*everything && !*asJSON {
			ctx = glance.WithChoice(ctx, func(c *call.Call, catalog *runs.Catalog) []*runs.Run {
				dir = checkoutToList(c, catalog)
				total = catalog.Count()
				return catalog.Recent(dir, recentRuns, nil)
			})
		}
		all, err := a.client.List(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return emit(true, all, nil)
		}
		listed := all
		if !*everything {
			listed = worthListing(all, dir)
		}
		width := plainWidth
		if isTerminal(os.Stdout) {
			width = int(windowSize().Cols)
		}
		if err := emit(false, listed, func(out *table) { listRuns(out, listed, dir == "", width) }); err != nil {
			return err
		}
		a.printer.pointOut(listed)
		a.printer.countUnlisted(all, listed, max(total, len(all)))
		return nil
	}
	return cmd
}

// checkoutToList returns the root of the user's checkout, or "" in a folder that has neither a repository nor a run.
func checkoutToList(c *call.Call, catalog *runs.Catalog) string {
	checkout := c.Checkout
	if checkout == nil || checkout.Repo == nil && !catalog.Any(func(s runs.Summary) bool { return s.Dir == checkout.Root }) {
		return ""
	}
	return checkout.Root
}

// recentRuns is how many runs ls lists beside those that are live or held.
const recentRuns = 10

// worthListing returns the runs of the checkout at dir, or for "" of all checkouts, that
// are live or held, or among the last ten others to have ended. It keeps their order.
func worthListing(all []*ferry.Result, dir string) []*ferry.Result {
	// A run whose record is damaged has no Dir, and may belong to any checkout.
	own := slices.DeleteFunc(slices.Clone(all), func(r *ferry.Result) bool { return dir != "" && r.Dir != dir && r.Dir != "" })
	past := slices.DeleteFunc(slices.Clone(own), func(r *ferry.Result) bool {
		return r.State == ferry.Running || r.State == ferry.Held || r.Dir == ""
	})
	endOf := func(r *ferry.Result) time.Time { return *cmp.Or(r.EndedAt, &r.StartedAt) }
	slices.SortStableFunc(past, func(a, b *ferry.Result) int { return endOf(b).Compare(endOf(a)) })
	old := setOf(past[min(len(past), recentRuns):])
	return slices.DeleteFunc(own, func(r *ferry.Result) bool { return old[r] })
}

func setOf(list []*ferry.Result) map[*ferry.Result]bool {
	set := map[*ferry.Result]bool{}
	for _, r := range list {
		set[r] = true
	}
	return set
}

// A column of ls. One that is optional is left out if it has nothing to say of any run.
type column struct {
	title    string
	cell     func(*ferry.Result) string
	optional bool
}

// plainWidth is the width of a table that goes to no terminal.
const plainWidth = 100

// listRuns cuts the commands off to fit in room columns.
func listRuns(out *table, list []*ferry.Result, withCheckout bool, room int) {
	const gap, shortestCommand = 2, 12
	columns := []column{
		{title: "RUN", cell: func(r *ferry.Result) string { return r.ID }},
		{title: "NAME", cell: func(r *ferry.Result) string { return r.Name }},
		{title: "STATE", cell: stateOf},
		{title: "EXIT", cell: exitOf},
		{title: "CHANGES", cell: changeCountOf},
		{title: "ACTIVITY", cell: activityOf, optional: true},
		{title: "TOKENS", cell: tokensOf, optional: true},
		{title: "NODE", cell: func(r *ferry.Result) string { return r.Node }},
		{title: "STARTED", cell: func(r *ferry.Result) string { return ago(r.StartedAt) }},
	}
	if withCheckout {
		columns = append(columns, column{title: "CHECKOUT", cell: func(r *ferry.Result) string { return filepath.Base(r.Dir) }})
	}
	var titles []string
	rows := make([][]string, len(list))
	for _, c := range columns {
		if c.optional && !slices.ContainsFunc(list, func(r *ferry.Result) bool { return c.cell(r) != "" }) {
			continue
		}
		titles = append(titles, c.title)
		width := len(c.title)
		for i, r := range list {
			cell := printable(cmp.Or(c.cell(r), "-"))
			rows[i] = append(rows[i], cell)
			width = max(width, ansi.StringWidth(cell))
		}
		room -= width + gap
	}
	out.row(append(titles, "COMMAND")...)
	for i, r := range list {
		out.row(append(rows[i], ansi.Truncate(printable(commandOf(r)), max(room, shortestCommand), "…"))...)
	}
}

// finished is shown as the state of a run whose result waits on its node.
const finished = "finished"

func stateOf(r *ferry.Result) string {
	if r.State == ferry.Running && r.Finished {
		return finished
	}
	return string(r.State)
}

func changeCountOf(r *ferry.Result) string {
	if r.ChangeCount == nil {
		return "?"
	}
	return fmt.Sprint(*r.ChangeCount)
}

func activityOf(r *ferry.Result) string {
	switch {
	case r.NodeError != nil:
		return "unreachable"
	case r.Activity != nil:
		return string(*r.Activity)
	}
	return ""
}

func tokensOf(r *ferry.Result) string {
	if r.Usage == nil {
		return ""
	}
	if r.Usage.Partial {
		return display.Brief(r.Usage.Total) + "+"
	}
	return display.Brief(r.Usage.Total)
}

// pointOut says below the table what it has no room for, and what the user can do about it.
func (p *printer) pointOut(list []*ferry.Result) {
	told := map[string]bool{}
	var toFetch []string
	for _, r := range list {
		switch {
		case r.State != ferry.Running:
		case r.NodeError != nil && !told[r.NodeError.Message]:
			told[r.NodeError.Message] = true
			p.warn("%s", r.NodeError.Message)
		case r.Finished:
			toFetch = append(toFetch, r.ID)
		case len(r.Blocked) > 0:
			p.warn("%s was refused %s", called(r), some(r.Blocked, 3, itself))
		}
	}
	if len(toFetch) > 0 {
		p.warn("bring home what has finished with: ferry wait %s", strings.Join(toFetch, " "))
	}
}

// countUnlisted keeps work in other checkouts from being forgotten. Of the total, all lacks only past runs.
func (p *printer) countUnlisted(all, listed []*ferry.Result, total int) {
	if total == len(listed) {
		return
	}
	isListed := setOf(listed)
	counts := map[string]int{}
	for _, r := range all {
		if !isListed[r] {
			counts[stateOf(r)]++
			counts[activityOf(r)]++
		}
	}
	var open []string
	for _, state := range []string{string(ferry.Running), finished, string(ferry.Held)} {
		if counts[state] == 0 {
			continue
		}
		text := fmt.Sprint(counts[state], " ", state)
		if waiting := counts[string(ferry.Waiting)]; state == string(ferry.Running) && waiting > 0 {
			text += fmt.Sprintf(" (%d waiting for you)", waiting)
		}
		open = append(open, text)
	}
	more := "`ferry ls --all` lists " + count(total-len(listed), "more run")
	if len(open) > 0 {
		more += "; in other checkouts: " + strings.Join(open, ", ")
	}
	p.warn("%s", more)
}
