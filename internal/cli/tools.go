package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func toolFlags(cmd *cobra.Command, o *ferry.Tools) {
	flags := cmd.Flags()
	flags.StringVar(&o.Setup, "setup", "", "run `COMMAND` first, in a new workspace and when a lockfile has changed")
	flags.StringArrayVar(&o.Folders, "tool", nil, "also lend the node's file or folder at `PATH`, read-only")
	switchFlag(cmd, &o.NoLend, "no-lend", "lend no package cache, node_modules or virtualenv")
	flags.StringArrayVar(&o.EnvFiles, "env-file", nil, "pass the variables in `FILE`")
	flags.StringArrayVar(&o.StandIns, "stand-in", nil, "send FILE in the place of a withheld PATH, one way: `PATH=FILE`")
}

// showLent writes the parts of one folder on one line, as a shell's braces would.
func showLent(out *table, lent []ferry.Lent) {
	for len(lent) > 0 {
		first, names := lent[0], []string{}
		for len(lent) > 0 && filepath.Dir(lent[0].Path) == filepath.Dir(first.Path) && lent[0].For == first.For && lent[0].CopyOnWrite == first.CopyOnWrite {
			names, lent = append(names, filepath.Base(lent[0].Path)), lent[1:]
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
