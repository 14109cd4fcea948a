// Package display prepares text for a person at a terminal.
package display

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable escapes all that a terminal would not simply show.
func Printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// Count writes "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Brief writes a count in at most five characters, such as 9999, 12.3k or 450M. It rounds down.
func Brief(n int64) string {
	if n < 10_000 {
		return fmt.Sprint(n)
	}
	tenths := n / 100
	units := "kMGTPE"
	for ; tenths >= 10_000; tenths /= 1000 {
		units = units[1:]
	}
	if tenths >= 1000 {
		return fmt.Sprintf("%d%c", tenths/10, units[0])
	}
	return fmt.Sprintf("%d.%d%c", tenths/10, tenths%10, units[0])
}
