//go:build linux

package main

import (
	"encoding/xml"
	"os"
	"strings"
	"testing"
	"time"
)

func TestASuiteRewritesOnlyItsOwnSection(t *testing.T) {
	page := "top\n<!-- bench: a -->\nold\n<!-- bench: b -->\nkept\n" + endOfTables + "bottom\n"
	page, _ = withSection(page, "a", "new\n")
	page, err := withSection(page, "c", "added\n")
	want := "top\n<!-- bench: a -->\n\nnew\n\n<!-- bench: b -->\nkept\n<!-- bench: c -->\n\nadded\n\n" + endOfTables + "bottom\n"
	if page != want || err != nil {
		t.Errorf("got %q, %v", page, err)
	}
	real, _ := os.ReadFile("../docs/dev/performance.md")
	if _, err := withSection(string(real), "a", ""); err != nil {
		t.Error(err)
	}
}

func TestACopyWithOtherBytesIsFoundOut(t *testing.T) {
	l := &lab{dir: t.TempDir()}
	l.write(l.path("file"), "one")
	want, err := checksums(l.dir, []string{"file"})
	if err != nil || attempt(func() { want.expectIn(l.dir, "a peer") }) != nil {
		t.Fatal("a true copy was refused", err)
	}
	l.write(l.path("file"), "two")
	for _, dir := range []string{l.dir, t.TempDir()} {
		if attempt(func() { want.expectIn(dir, "a peer") }) == nil {
			t.Error("a false copy passed")
		}
	}
}

func TestTheChartIsWellFormedAndInOrder(t *testing.T) {
	svg := drawChart([]barGroup{{"a <title>", []bar{{"slow & steady", 12 * time.Second}, {"ferry", time.Second}}}})
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil || strings.Index(svg, "1,000 ms") > strings.Index(svg, "12,000 ms") {
		t.Errorf("%v:\n%s", err, svg)
	}
}
