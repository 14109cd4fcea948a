package upkeep

import (
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/fleet"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/lending"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/toolchain"
	"github.com/ferry/ferry/internal/transport/kinds"
	"github.com/ferry/ferry/internal/transport/local"
)

// Check is one thing that Doctor looked at. If Err is set, Detail and Notes mean nothing.
type Check struct {
	Name, Detail string
	// Notes say what keeps no run from starting, but may make its command fail.
	Notes []string
	Err   error
}

// Doctor checks git, the state folder, the config, and each node that on selects.
func Doctor(ctx context.Context, c *call.Call, on string) []Check {
	version, gitErr := git.Version(ctx)
	checks := []Check{{Name: "git", Detail: version, Err: gitErr}, checkState(ctx, c)}
	file, _ := config.UserFile()
	cfg, configErr := c.Config(nil)
	var nodes []config.Node
	if configErr == nil {
		nodes, configErr = nodesToCheck(cfg, on)
	}
	checks = append(checks, Check{Name: "config", Detail: file, Err: configErr})
	if sandbox.Inside() {
		return append(checks, Check{Name: "local", Detail: "inside a ferry sandbox, where commands run in place"})
	}
	if cfg == nil {
		return checks
	}
	project := new(toolchain.Project)
	if c.Checkout != nil && c.Checkout.Check() == nil {
		project = toolchain.Glance(c.Root())
	}
	checks = append(checks, checkSetup(cfg, project.Setup())...)
	checks = append(checks, checkRecipes(c, cfg)...)
	checks = append(checks, checkKits(ctx, c, cfg)...)
	checks = append(checks, checkProviders(ctx, c, cfg)...)
	tools := protocol.Tools{Folders: cfg.Run.Tools.Folders, Toolchains: spec.Toolchains(cfg, true), Languages: project.Languages}
	if defaults := cfg.Run.Sandbox; usesEngine(cfg) {
		checks = append(checks, checkEngine(ctx, c, defaults))
		// The image has the project's tools, and its engine has the Linux.
		tools.Languages = nil
		if runtime.GOOS != "linux" {
			nodes = slices.DeleteFunc(nodes, kinds.IsHome)
		}
	}
	var machines []config.Node
	for _, node := range nodes {
		if kinds.Traits(node).PerRun {
			checks = append(checks, checkPerRun(ctx, c, node))
		} else {
			machines = append(machines, node)
		}
	}
	return append(checks, checkMachines(ctx, c, machines, tools)...)
}

// nodesToCheck is, by default, this machine if it runs Linux, and every configured node.
func nodesToCheck(cfg *config.Config, on string) ([]config.Node, error) {
	if on != "" {
		selection, err := fleet.Select(on, cfg)
		return selection.Nodes(), err
	}
	nodes, err := cfg.Nodes()
	if err == nil && cfg.Run.On != "" {
		if _, err = fleet.Select(cfg.Run.On, cfg); err != nil {
			err = fault.New(fault.From(err, fault.Usage).Code, "the default for --on: %w", err).
				WithHint("mend `on` under [run], or FERRY_ON")
		}
	}
	if runtime.GOOS == "linux" || len(nodes) == 0 {
		nodes = slices.Insert(nodes, 0, local.Node)
	}
	return append(nodes, cfg.Cluster.Named()...), err
}

func checkState(ctx context.Context, c *call.Call) Check {
	damaged, err := c.Home.Mend(ctx)
	check := Check{Name: "state", Detail: c.Home.Dir, Err: err}
	if damaged > 0 {
		check.Notes = []string{fmt.Sprintf("damaged files in its cache were thrown away (%d); the next run stores them again", damaged)}
	}
	return check
}

// checkSetup returns no check for a project that neither has a set-up nor needs one.
func checkSetup(cfg *config.Config, proposed string) []Check {
	switch {
	case slices.Contains(cfg.Untrusted, "run.setup"):
		note := "read " + config.ProjectFile + ", then accept it with `ferry trust`"
		return []Check{{Name: "setup", Detail: "not in force", Notes: []string{note}}}
	case cfg.Run.Tools.Setup != "":
		return []Check{{Name: "setup", Detail: cfg.Run.Tools.Setup}}
	case proposed != "":
		note := "for a node or an image, put this under [run] in " + config.ProjectFile + " and run `ferry trust`:"
		return []Check{{Name: "setup", Detail: "none is set", Notes: []string{note, "setup = " + strconv.Quote(proposed)}}}
	}
	return nil
}

// checkPerRun asks whether a node could be made for a run, as a pod is. It makes none.
func checkPerRun(ctx context.Context, c *call.Call, node config.Node) Check {
	report, err := c.Dialer.For(node).Check(ctx, protocol.Probe{})
	return Check{Name: node.Name, Detail: report.Detail, Err: err}
}

// checkMachines starts a sandbox on each node, and compares the project's tools there with those here.
func checkMachines(ctx context.Context, c *call.Call, nodes []config.Node, tools protocol.Tools) (checks []Check) {
	versionsHere := sync.OnceValue(func() map[string]string { return toolchain.Versions(ctx, tools.Languages, os.Getenv("PATH"), nil) })
	questionFor := func(node config.Node) protocol.Probe {
		tools := tools
		tools.Local = kinds.IsHome(node)
		if !tools.Local {
			versionsHere() // while the other nodes are asked
		}
		return protocol.Probe{Thorough: true, ListGPUs: true, Tools: protocol.ToolsProbe{Tools: tools}}
	}
	for _, probed := range probe(ctx, c, nodes, questionFor) {
		name, status := probed.Node.Name, probed.Status
		if probed.Err != nil {
			checks = append(checks, Check{Name: name, Err: probed.Err})
			continue
		}
		free := source.FormatSize(int64(status.FreeBytes))
		detail := fmt.Sprintf("%s, %d cores, %s free; the sandbox starts", status.System, status.CPUs, free)
		if status.Docker != "" {
			detail += "; " + status.Docker
		}
		lent := slices.DeleteFunc(status.Tools.Lent, func(name string) bool { return name == toolchain.OnPath || name == lending.Settings })
		if len(lent) > 0 {
			detail += "; it lends " + strings.Join(lent, ", ")
		}
		if len(status.GPUs.Models) > 0 {
			detail += "; it has " + status.GPUs.Summary()
		}
		checks = append(checks, Check{Name: name, Detail: detail, Notes: append(status.Tools.Notices, status.GPUs.Notices...)})
		if !kinds.IsHome(probed.Node) && len(versionsHere())+len(status.Tools.Versions) > 0 {
			checks = append(checks, compareVersions(name, versionsHere(), status.Tools.Versions))
		}
	}
	return checks
}

func compareVersions(node string, here, there map[string]string) Check {
	var has, notes []string
	for _, program := range slices.Sorted(maps.Keys(there)) {
		has = append(has, program+" "+there[program])
	}
	for _, program := range slices.Sorted(maps.Keys(here)) {
		if version, ok := there[program]; !ok {
			const text = "%s is missing on %s, and %s here; install it there, or set `path` for the node"
			notes = append(notes, fmt.Sprintf(text, program, node, here[program]))
		} else if version != here[program] {
			notes = append(notes, fmt.Sprintf("%s is %s on %s, and %s here", program, version, node, here[program]))
		}
	}
	if len(has) == 0 {
		has = []string{"none of the project's"}
	}
	return Check{Name: node + " tools", Detail: strings.Join(has, ", "), Notes: notes}
}
