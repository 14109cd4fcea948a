//go:build linux

package main

import (
	"cmp"
	"fmt"
	"html"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A barGroup is one panel of the chart, with a linear scale of its own.
type barGroup struct {
	title string
	bars  []bar
}

type bar struct {
	name string
	took time.Duration
}

// drawChart returns an SVG of panels, two to a row. It has its own background, so it looks the same on a light
// page and a dark one.
func drawChart(groups []barGroup) string {
	const panel, label, longest, line, head, margin = 430, 95, 245, 24, 44, 16
	tops := []int{0}
	for pair := range slices.Chunk(groups, 2) {
		tops = append(tops, tops[len(tops)-1]+head+line*max(len(pair[0].bars), len(pair[len(pair)-1].bars)))
	}
	width, height := 2*panel+margin, tops[len(tops)-1]+margin+line
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d" `+
		`role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>The time that ferry and its peers take over SSH</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
`, width, height)
	for i, g := range groups {
		x, y := margin+i%2*panel, tops[i/2]+head
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" font-size=\"14\" font-weight=\"bold\">%s</text>\n", x, y-12, html.EscapeString(g.title))
		bars := slices.SortedFunc(slices.Values(g.bars), func(a, b bar) int { return cmp.Compare(a.took, b.took) })
		for _, b := range bars {
			length := max(1, int(longest*ratio(b.took, bars[len(bars)-1].took)))
			colour := "#afb8c1"
			if b.name == "ferry" {
				colour = "#0969da"
			}
			name := html.EscapeString(strings.ReplaceAll(b.name, "`", ""))
			fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, x+label-8, y+13, name)
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="17" fill="%s"/>`, x+label, y, length, colour)
			fmt.Fprintf(&svg, `<text x="%d" y="%d">%s</text>`+"\n", x+label+length+6, y+13, ms(b.took))
			y += line
		}
	}
	caption := fmt.Sprintf("Over SSH on loopback, on %d cores. Shorter is better; each panel has its own scale.", runtime.NumCPU())
	fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" font-size=\"12\" fill=\"#59636e\">%s</text>\n</svg>\n", margin, height-14, caption)
	return svg.String()
}
