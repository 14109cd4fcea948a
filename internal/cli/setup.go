package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/source"
)

func (a *app) nodesVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "nodes", Short: "List the fleet, with load and reachability", Args: cobra.NoArgs,
		Example: `  ferry nodes
  ferry nodes add big dev@10.0.0.5`,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		nodes, err := a.client.Nodes(cmd.Context())
		if err != nil {
			return err
		}
		if len(nodes) == 0 && !*asJSON {
			a.printer.say("there are no nodes, so runs are local; add one with `ferry nodes add NAME USER@HOST`")
			return nil
		}
		return emit(*asJSON, nodes, func(out *table) { showNodes(out, nodes) })
	}
	cmd.AddCommand(a.nodesAddVerb(), &cobra.Command{
		Use: "rm NAME", Short: "Take a node out of the config", Example: "  ferry nodes rm big", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			err := config.RemoveNode(args[0])
			if err == nil {
				a.printer.say("removed %s from the config; ferry's files on it stay", args[0])
			}
			return err
		},
	})
	return cmd
}

func showNodes(out *table, nodes []ferry.Node) {
	out.row("NODE", "SSH", "ROLES", "LOAD", "CORES", "RUNS", "FREE", "GPUS", "STATE")
	for _, n := range nodes {
		roles, runs := cmp.Or(strings.Join(n.Roles, ","), "-"), fmt.Sprint(n.Runs)
		if n.MaxRuns > 0 {
			runs += fmt.Sprint("/", n.MaxRuns)
		}
		gpus := "-"
		if len(n.GPUs) > 0 {
			gpus = protocol.GPUStatus{Models: n.GPUs, Free: n.FreeGPUs}.Summary()
		}
		if n.Reachable {
			out.row(n.Name, n.SSH, roles, fmt.Sprintf("%.2f", n.Load), fmt.Sprint(n.CPUs), runs, source.FormatSize(int64(n.FreeBytes)),
				gpus, "reachable")
		} else {
			out.row(n.Name, n.SSH, roles, "-", "-", "-", "-", "-", n.Error.Message)
		}
	}
}

func (a *app) nodesAddVerb() *cobra.Command {
	var node config.Node
	cmd := &cobra.Command{
		Use: "add NAME [USER@]HOST[:PORT]", Short: "Add a machine that ssh reaches, and check it", Args: cobra.ExactArgs(2),
		Example: "  ferry nodes add big dev@10.0.0.5:2222 --role build --max-runs 8",
	}
	flags := cmd.Flags()
	flags.StringVar(&node.Identity, "identity", "", "log in with the key in `FILE`")
	flags.StringVar(&node.SSHConfig, "ssh-config", "", "use `FILE`, or none, instead of your ssh config")
	flags.StringVar(&node.Dir, "state-dir", "", "keep ferry's files in `DIR` on the node")
	flags.StringVar(&node.Path, "path", "", "the `PATH` for commands, instead of the login shell's")
	flags.StringArrayVar(&node.Roles, "role", nil, "give the node a `ROLE`, for --on role:ROLE")
	flags.IntVar(&node.MaxRuns, "max-runs", 0, "run at most `N` commands there at once")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		node.Name = args[0]
		node.SSH = args[1]
		if err := config.AddNode(node); err != nil {
			return err
		}
		// The node stays, whatever the check says: it may only be switched off.
		checks, err := a.client.Doctor(cmd.Context(), node.Name)
		for _, check := range checks {
			if check.Name == node.Name && check.Error == nil {
				a.printer.say("added %s: %s", node.Name, check.Detail)
			} else if check.Name == node.Name+" tools" {
				for _, note := range check.Notes {
					a.printer.say("%s", note)
				}
			} else if check.Error != nil {
				a.printer.warn("added %s, but it cannot take a run yet", node.Name)
				a.printer.failure(check.Error)
			}
		}
		return err
	}
	return cmd
}

func (a *app) doctorVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor [NODE]", Short: "Check the set-up, here and on nodes, and say how to mend it", Args: cobra.MaximumNArgs(1),
		Example: "  ferry doctor\n  ferry doctor big",
	}
	on := cmd.Flags().String("on", "", "check only the nodes that `WHERE` selects")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		checks, err := a.client.Doctor(cmd.Context(), cmp.Or(runArg(args), *on))
		if err != nil {
			return err
		}
		for _, check := range checks {
			if check.Error != nil && a.exitCode == 0 {
				a.exitCode = int(check.Error.Code)
			}
		}
		return emit(*asJSON, checks, func(out *table) {
			for _, check := range checks {
				if check.Error == nil {
					out.row("ok", check.Name, check.Detail)
					for _, note := range check.Notes {
						out.row("note", "", note)
					}
				} else {
					out.row("FAIL", check.Name, check.Error.Message)
					out.row("", "", "hint: "+check.Error.Hint)
				}
			}
		})
	}
	return cmd
}

func (a *app) trustVerb() *cobra.Command {
	return &cobra.Command{
		Use: "trust", Short: "Accept this checkout's " + config.ProjectFile + " and its image's recipe, until they change",
		Example: "  cat .ferry.toml && ferry trust", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			granted, err := a.client.Trust(cmd.Context())
			if err != nil {
				return err
			}
			for _, setting := range granted {
				a.printer.say("now in force: %s", setting)
			}
			return nil
		},
	}
}

func (a *app) gcVerb() *cobra.Command {
	var options ferry.GCOptions
	cmd := &cobra.Command{
		Use: "gc", Short: "Free space, here and on nodes; held results always stay", Args: cobra.NoArgs,
		Example: "  ferry gc\n  ferry gc --max-age 0",
	}
	cmd.Flags().Var(optional(&options.MaxAge, settings.ParseDuration), "max-age",
		"remove what has not been used for `DURATION` (default 7d)")
	cmd.Flags().Var(optional(&options.Budget, settings.ParseSize), "budget", "keep at most `SIZE` in each place (default 20GiB)")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		freed, err := a.client.GC(cmd.Context(), options)
		if err != nil {
			return err
		}
		return emit(*asJSON, freed, func(out *table) {
			for _, place := range freed {
				if place.Error == nil {
					out.row(place.Where, "freed "+source.FormatSize(place.Bytes))
				} else {
					out.row(place.Where, "not cleaned: "+place.Error.Message)
				}
			}
		})
	}
	return cmd
}
