package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/mcp"
	"github.com/ferry/ferry/internal/settings"
)

func (a *app) mcpVerb() *cobra.Command {
	server := mcp.Settings{}
	cmd := &cobra.Command{
		Use: "mcp [flags]", Short: "Serve runs and sessions to an agent, over MCP on stdin and stdout", Args: cobra.NoArgs,
		Long: `Serve runs and sessions of this checkout to an agent, over the Model Context
Protocol on stdin and stdout. Your config and these flags hold for every run and
session, and no tool's argument widens them.`,
		Example: `  claude mcp add ferry -- ferry mcp
  codex mcp add ferry -- ferry mcp --net packages --no-apply`,
	}
	cmd.Flags().BoolVar(&server.NoApply, "no-apply", false, "hold every result, and offer no tool that lands one")
	maxOutput := int64(mcp.DefaultMaxOutput)
	cmd.Flags().Var(into(&maxOutput, settings.ParseSize), "max-output",
		"put at most `SIZE` of output or patch in one answer (default 32KiB)")
	given := optionFlags(cmd, settings.MCP)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, option := range settings.Options() {
			if option.NotFor&settings.MCP != 0 && cmd.Flags().Changed(option.Name) {
				return fault.New(fault.Usage, "--%s is for one run, not for a server", option.Name).WithHint("leave it out")
			}
		}
		if maxOutput < 1<<10 || maxOutput > 1<<20 {
			return fault.New(fault.Usage, "--max-output must be from 1KiB to 1MiB").
				WithHint("logs and patches can be read a page at a time")
		}
		if isTerminal(os.Stdin) {
			a.printer.warn("waiting for an MCP client on stdin; `ferry mcp --help` shows how to add one, and Ctrl-D ends this")
		}
		server.Client = a.client
		server.Options = given()
		server.MaxOutput = int(maxOutput)
		server.Version = version()
		return mcp.Serve(cmd.Context(), server, os.Stdin, os.Stdout)
	}
	return cmd
}
