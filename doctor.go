package ferry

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

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/fleet"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/toolchain"
)

// Check is one thing that Doctor looked at. Error is nil if it is in order.
type Check struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
	// Notes say what keeps no run from starting, and may make its command fail.
	Notes []string `json:"notes"`
	Error *Error   `json:"error"`
}

func newCheck(name, detail string, err error, notes ...string) Check {
	if err != nil {
		return Check{Name: name, Notes: []string{}, Error: publicError(err)}
	}
	return Check{Name: name, Detail: detail, Notes: append([]string{}, notes...)}
}

// Doctor checks git, the config, and a sandbox on each node that on selects. By
// default those are this machine, if it runs Linux, and every configured node.
// It reads the caches here and on those nodes, and throws away what is damaged.
// In a project it also proposes a set-up, and compares the versions of the
// project's tools on each node with those here.
func (c *Client) Doctor(ctx context.Context, on string) ([]Check, error) {
	return do(ctx, c, func(k *call) ([]Check, error) {
		version, err := git.Version(ctx)
		checks := []Check{newCheck("git", version, err), k.checkState(ctx)}
		file, _ := config.UserFile()
		nodes, err := k.nodesToCheck(on)
		checks = append(checks, newCheck("config", file, err))
		if sandbox.Inside() {
			return append(checks, newCheck("local", "inside a ferry sandbox, where commands run in place", nil)), nil
		}
		cfg, configErr := k.config()
		if configErr != nil {
			return checks, nil //nolint:nilerr // it is among the checks
		}
		project := new(toolchain.Project)
		if k.checkout != nil && k.checkout.Check() == nil {
			project = toolchain.Glance(k.root())
		}
		if check, ok := checkSetup(cfg, project.Setup()); ok {
			checks = append(checks, check)
		}
		tools := protocol.Tools{Folders: cfg.Run.Tools.Folders, Toolchains: toolchainsOf(cfg, true), Languages: project.Languages}
		if check, ok := k.checkEngine(ctx, cfg.Run.Sandbox); ok {
			// The image has the tools, and its engine the Linux.
			if checks, tools.Languages = append(checks, check), nil; runtime.GOOS != "linux" {
				nodes = slices.DeleteFunc(nodes, reach.IsLocal)
			}
		}
		return append(checks, k.checkNodes(ctx, nodes, tools)...), nil
	})
}

func (k *call) checkState(ctx context.Context) Check {
	var notes []string
	damaged, err := k.home.Mend(ctx)
	if damaged > 0 {
		notes = append(notes, fmt.Sprintf("damaged files in its cache were thrown away (%d); the next run stores them again", damaged))
	}
	return newCheck("state", k.home.Dir, err, notes...)
}

func checkSetup(cfg *config.Config, proposed string) (_ Check, relevant bool) {
	switch {
	case slices.Contains(cfg.Untrusted, "run.setup"):
		return newCheck("setup", "not in force", nil, "read "+config.ProjectFile+", then accept it with `ferry trust`"), true
	case cfg.Run.Tools.Setup != "":
		return newCheck("setup", cfg.Run.Tools.Setup, nil), true
	}
	return newCheck("setup", "none is set", nil,
		"for a node or an image, put this under [run] in "+config.ProjectFile+" and run `ferry trust`:", "setup = "+strconv.Quote(proposed)), proposed != ""
}

func (k *call) checkNodes(ctx context.Context, nodes []config.Node, tools protocol.Tools) (checks []Check) {
	checks, nodes = k.checkClusters(ctx, nodes)
	here := sync.OnceValue(func() map[string]string { return toolchain.Versions(ctx, tools.Languages, os.Getenv("PATH"), nil) })
	probed, found := k.probe(ctx, nodes, func(node config.Node) protocol.Probe {
		tools := tools
		if tools.Local = reach.IsLocal(node); !tools.Local {
			here() // while the other nodes are asked
		}
		return protocol.Probe{Thorough: true, Tools: protocol.ToolsProbe{Tools: tools}}
	})
	for i, node := range probed {
		if node.Error != nil {
			checks = append(checks, Check{Name: node.Name, Notes: []string{}, Error: node.Error})
			continue
		}
		detail := fmt.Sprintf("%s, %d cores, %s free; the sandbox starts", node.System, node.CPUs, source.FormatSize(int64(node.FreeBytes)))
		if lent := slices.DeleteFunc(found[i].Lent, func(name string) bool { return name == toolchain.OnPath || name == sandbox.Settings }); len(lent) > 0 {
			detail += "; it lends " + strings.Join(lent, ", ")
		}
		if checks = append(checks, newCheck(node.Name, detail, nil, found[i].Notices...)); reach.IsLocal(nodes[i]) || len(here())+len(found[i].Versions) == 0 {
			continue
		}
		checks = append(checks, compareVersions(node.Name, here(), found[i].Versions))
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
			notes = append(notes, fmt.Sprintf("%s is missing on %s, and %s here; install it there, or set `path` for the node", program, node, here[program]))
		} else if version != here[program] {
			notes = append(notes, fmt.Sprintf("%s is %s on %s, and %s here", program, version, node, here[program]))
		}
	}
	if len(has) == 0 {
		has = []string{"none of the project's"}
	}
	return newCheck(node+" tools", strings.Join(has, ", "), nil, notes...)
}

func (k *call) nodesToCheck(on string) ([]config.Node, error) {
	cfg, err := k.config()
	if err != nil {
		return nil, err
	}
	if on != "" {
		selection, err := fleet.Select(on, cfg)
		return selection.Nodes(), err
	}
	nodes, err := cfg.Nodes()
	if err == nil && cfg.Run.On != "" {
		if _, err = fleet.Select(cfg.Run.On, cfg); err != nil {
			err = fault.New(fault.From(err, fault.Usage).Code, "the default for --on: %w", err).WithHint("mend `on` under [run], or FERRY_ON")
		}
	}
	if runtime.GOOS == "linux" || len(nodes) == 0 {
		nodes = slices.Insert(nodes, 0, reach.Local)
	}
	return append(nodes, cfg.Cluster.Named()...), err
}
