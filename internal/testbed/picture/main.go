// Picture turns a screen, as `tmux capture-pane -e -p -N` prints it, into an SVG picture of a terminal.
// It reads stdin and writes stdout. scripts/top-picture uses it.
package main

import (
	"fmt"
	"html"
	"io"
	"log"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// These measure the picture, in pixels.
const cellWidth, cellHeight, fontSize, baseline, margin = 9, 19, 15, 14, 14

const ink, paper = "#d5dae2", "#14171c"

var palette = [8]string{paper, "#ff7b72", "#56d364", "#f2cc60", "#79c0ff", "#d2a8ff", "#56d4dd", ink}

// A pen is what the colour sequences so far have set.
type pen struct {
	ink, paper            string
	bold, faint, reversed bool
}

func (p *pen) set(parameters string) {
	for parameter := range strings.SplitSeq(parameters, ";") {
		switch n, _ := strconv.Atoi(parameter); {
		case n == 0:
			*p = pen{ink: ink, paper: paper}
		case n == 1:
			p.bold = true
		case n == 2:
			p.faint = true
		case n == 7:
			p.reversed = true
		case n == 39:
			p.ink = ink
		case n == 49:
			p.paper = paper
		case n >= 30 && n <= 37:
			p.ink = palette[n-30]
		case n >= 100 && n <= 107:
			p.paper = palette[n-100]
		default:
			log.Fatalf("the screen has the unknown colour %q", parameters)
		}
	}
}

// words matches text with no two spaces in a row. Each is placed by itself, so that no font can shift a column.
var words = regexp.MustCompile(`[^ ]+( [^ ]+)*`)

func (p pen) draw(out io.Writer, text string, column, row int) {
	if p.reversed {
		p.ink, p.paper = p.paper, p.ink
	}
	x, y := margin+column*cellWidth, margin+row*cellHeight
	if width := ansi.StringWidthWc(text) * cellWidth; p.paper != paper && width > 0 {
		_, _ = fmt.Fprintf(out, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, cellHeight, p.paper)
	}
	look := `fill="` + p.ink + `"`
	if p.bold {
		look += ` font-weight="bold"`
	}
	if p.faint {
		look += ` opacity=".62"`
	}
	for _, at := range words.FindAllStringIndex(text, -1) {
		word := text[at[0]:at[1]]
		_, _ = fmt.Fprintf(out, `<text x="%d" y="%d" textLength="%d" %s>%s</text>`+"\n",
			x+ansi.StringWidthWc(text[:at[0]])*cellWidth, y+baseline, ansi.StringWidthWc(word)*cellWidth, look, html.EscapeString(word))
	}
}

func main() {
	screen, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	var drawing strings.Builder
	current := pen{ink: ink, paper: paper}
	rows, columns := 0, 0
	for row := range strings.Lines(string(screen)) {
		column := 0
		for i, text := range strings.Split(strings.TrimSuffix(row, "\n"), "\x1b[") {
			if i > 0 {
				var parameters string
				parameters, text, _ = strings.Cut(text, "m")
				current.set(parameters)
			}
			current.draw(&drawing, text, column, rows)
			column += ansi.StringWidthWc(text)
		}
		columns = max(columns, column)
		rows++
	}
	_, err = fmt.Printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-size="%d"
 font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" shape-rendering="crispEdges">
<rect width="100%%" height="100%%" rx="8" fill="%s"/>
%s</svg>
`, columns*cellWidth+2*margin, rows*cellHeight+2*margin, fontSize, paper, drawing.String())
	if err != nil {
		log.Fatal(err)
	}
}
