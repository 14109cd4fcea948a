package cli

import (
	"path/filepath"
	"strings"

	"github.com/ferry/ferry"
)

// showLent writes the parts of one folder on one line, as a shell's braces would.
func showLent(out *table, lent []ferry.Lent) {
	for len(lent) > 0 {
		first, names := lent[0], []string{}
		for len(lent) > 0 && filepath.Dir(lent[0].Path) == filepath.Dir(first.Path) && lent[0].For == first.For &&
			lent[0].CopyOnWrite == first.CopyOnWrite {
			names = append(names, filepath.Base(lent[0].Path))
			lent = lent[1:]
		}
		if len(names) > 1 {
			first.Path = filepath.Join(filepath.Dir(first.Path), "{"+strings.Join(names, ",")+"}")
		}
		how := "read-only"
		if first.CopyOnWrite {
			how = "copy-on-write"
		}
		out.row("lent", first.Path+" ("+first.For+", "+how+")")
	}
}
