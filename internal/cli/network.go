package cli

import (
	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func networkFlags(cmd *cobra.Command, o *ferry.Network) {}

// networkVerbs are the verbs of this file that stand at the top.
func (a *app) networkVerbs() []*cobra.Command { return nil }

// summarizeNetwork says what was blocked.
func (v *voice) summarizeNetwork(r *ferry.Result) {}
