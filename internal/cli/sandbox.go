package cli

import (
	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/config"
)

func sandboxFlags(cmd *cobra.Command, o *ferry.Sandbox) {
	flags := cmd.Flags()
	flags.StringVar(&o.Kind, "sandbox", "", "the `KIND` of sandbox: auto, ns, docker, podman or none")
	flags.StringVar(&o.Image, "image", "", "run in a container of `IMAGE`")
	switchFlag(cmd, &o.Entrypoint, "entrypoint", "start the image's entrypoint as a service beside the command")
	flags.StringArrayVar(&o.CapAdd, "cap-add", nil, "give the command in a container the capability `CAP`, such as NET_RAW")
	switchFlag(cmd, &o.AllowSudo, "allow-sudo", "let the command become root in its container")
	flags.Var(into(&o.Memory, config.ParseMemory), "memory", "limit the sandbox to `SIZE` of memory, such as 2GiB")
	flags.Var(into(&o.CPUs, config.ParseCPUs), "cpus", "limit the sandbox to the time of `N` processors")
	flags.Var(into(&o.Pids, config.ParsePids), "pids", "limit the sandbox to `N` processes and threads")
}
