package cli

import (
	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func agentFlags(cmd *cobra.Command, o *ferry.Agent) {}
