//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

const tableHead = "| measure | ferry | peer | result | goal |\n| --- | --- | --- | --- | --- |\n"

// row adds a line to the suite's table. Any cell may be empty, and met counts only with a goal.
func (l *lab) row(measure, ferry, peer, result, goal string, met bool) {
	if goal != "" && !met {
		goal += ": **missed**"
	}
	line := fmt.Sprintf("| %s | %s | %s | %s | %s |\n", measure, ferry, strings.ReplaceAll(peer, "|", `\|`), result, goal)
	l.rows = append(l.rows, line)
	fmt.Print(line)
}

// versus adds a row with ferry's time as a multiple of a peer's. The goal is
// that multiple at most, or zero for none.
func (l *lab) versus(measure string, ferry, other time.Duration, peer string, goal float64) {
	r, wanted := ratio(ferry, other), ""
	if goal > 0 {
		wanted = fmt.Sprintf("at most %g×", goal)
	}
	l.row(measure, ms(ferry), ms(other)+" "+peer, fmt.Sprintf("%.2f×", r), wanted, r <= goal)
}

func (l *lab) memoryRow(measure string) {
	l.row(measure+": peak memory of any process", size(l.peak), "", "", "under 500 MB", l.peak < 500e6)
}

func ms(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return grouped(int(d.Round(time.Millisecond).Milliseconds())) + " ms"
}

func size(bytes int64) string {
	if bytes < 10e6 {
		return grouped(int((bytes+500)/1e3)) + " kB"
	}
	return grouped(int((bytes+500e3)/1e6)) + " MB"
}

// grouped writes a count with commas.
func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// publish puts the suite's table, and its chart if it has one, in the docs.
func (l *lab) publish(s suite) {
	path := filepath.Join(l.module, "docs/dev/performance.md")
	page, err := os.ReadFile(path)
	must(err)
	text, err := withSection(string(page), s.name, fmt.Sprintf("### %s\n\n%s%s", s.title, tableHead, strings.Join(l.rows, "")))
	must(err)
	text, err = withSection(text, "machine", l.machine())
	must(err)
	l.write(path, text)
	if len(l.chart) > 0 {
		l.write(filepath.Join(l.module, "docs/dev/performance.svg"), drawChart(l.chart))
	}
}

// machine says what the figures were taken on.
func (l *lab) machine() string {
	facts, _ := l.shell(l.dir, `sed -n 's/^model name[^:]*: //p;T;q' /proc/cpuinfo
		df --output=fstype . | tail -n 1
		git version | cut -d ' ' -f 3`)
	lines := strings.Split(strings.TrimSpace(facts), "\n")
	lines = append([]string{runtime.GOARCH}, lines...)[len(lines)-2:] // not every processor has a name there
	return fmt.Sprintf("On %d cores (%s) and %s, with git %s and Go %s. Home, the node and every peer share those cores.\n",
		runtime.NumCPU(), lines[0], lines[1], lines[2], strings.TrimPrefix(runtime.Version(), "go"))
}

const endOfTables = "<!-- bench: end -->\n"

// withSection replaces what stands between a section's mark and the next. A
// section that the page lacks goes last.
func withSection(page, name, content string) (string, error) {
	mark := "<!-- bench: " + name + " -->\n"
	if !strings.Contains(page, mark) {
		page = strings.Replace(page, endOfTables, mark+endOfTables, 1)
	}
	before, rest, _ := strings.Cut(page, mark)
	next := strings.Index(rest, "<!-- bench: ")
	if next < 0 {
		return "", fmt.Errorf("the page lacks the line %q", endOfTables)
	}
	return before + mark + "\n" + content + "\n" + rest[next:], nil
}
