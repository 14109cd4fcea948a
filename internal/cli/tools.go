package cli

import (
	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func toolFlags(cmd *cobra.Command, o *ferry.Tools) {
	cmd.Flags().StringVar(&o.Setup, "setup", "", "run `COMMAND` first, in a new workspace and when a lockfile has changed")
}

func showLent(out *table, lent []ferry.Lent) {}
