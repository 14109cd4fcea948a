package cli

import (
	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func sandboxFlags(cmd *cobra.Command, o *ferry.Sandbox) {
	cmd.Flags().StringVar(&o.Kind, "sandbox", "", "the `KIND` of sandbox: auto, ns, docker, podman or none")
	cmd.Flags().StringVar(&o.Image, "image", "", "run in a container of `IMAGE`")
}
