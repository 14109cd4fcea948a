package ferry

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/toolchain"
	"github.com/ferry/ferry/internal/tree"
)

// Lent is a file or folder of the node's that a sandbox shows.
type Lent struct {
	Path string `json:"path"`
	// For names the toolchain or cache that it belongs to.
	For string `json:"for"`
	// CopyOnWrite says that the command can change it, though only for itself.
	// All else is read-only.
	CopyOnWrite bool `json:"copy_on_write"`
}

// packTools fills in its part of the trip for t.run.Node.
func (t *trip) packTools(_ context.Context, message *protocol.Trip) error {
	message.Tools = t.toolsFor(t.run.Node)
	for i := range message.Trees {
		for _, checkout := range message.Tools.Checkouts {
			if checkout.Tree == message.Trees[i].Name {
				message.Trees[i].Lent = append(message.Trees[i].Lent, checkout.Dependencies...)
			}
		}
	}
	return nil
}

// sources returns the snapshots of the trees that lie in the workspace.
func (t *trip) sources() (snapshots []*source.Snapshot) {
	for i, snapshot := range t.snapshots {
		if t.parts[i].origin.Dest == "" {
			snapshots = append(snapshots, snapshot)
		}
	}
	return snapshots
}

// borrows reports whether the sandbox is the built-in one, which alone is lent the node's toolchains.
func (s *settings) borrows() bool {
	return slices.Contains([]string{"", "auto", "ns"}, s.sandbox.Kind) && s.sandbox.Image == ""
}

func (t *trip) toolsFor(node config.Node) protocol.Tools {
	var project toolchain.Project
	for _, snapshot := range t.sources() {
		project.Add(snapshot.Manifest)
	}
	project.AddCommands(append(slices.Clip(t.Command), t.Tools.Setup, t.Check)...)
	tools := protocol.Tools{Setup: t.Tools.Setup, Folders: t.tools.folders, Pins: project.Pins, Local: reach.IsLocal(node)}
	tools.Offline = tools.Setup == "" && (t.network.None || len(t.network.message.Rules) == 0)
	tools.Locks = project.Locks()
	if !t.tools.noLend {
		tools.Languages, tools.Installs = project.Languages, !tools.Offline
	}
	tools.Toolchains = toolchainsOf(t.config, !t.tools.noLend)
	var more []string
	for _, chain := range t.config.Toolchains {
		more = append(more, chain.Dependencies...)
	}
	tools.Allow = t.wishes.Allow
	for i, snapshot := range t.snapshots {
		origin := t.parts[i].origin
		if !tools.Local || !t.borrows() || origin.Dest != "" {
			continue
		}
		checkout := protocol.Checkout{
			Tree: snapshot.Name, Path: snapshot.Root,
			Withhold: slices.Concat(origin.Withhold, t.wishes.Withhold), Allow: origin.Own(t.wishes.Allow),
		}
		if !t.tools.noLend {
			checkout.Dependencies, checkout.Stamp = toolchain.Dependencies(snapshot.Root, t.lendable(snapshot), ignore.Globs(more).Covers)
		}
		tools.Checkouts = append(tools.Checkouts, checkout)
	}
	return tools
}

func toolchainsOf(cfg *config.Config, withCaches bool) (chains []protocol.Toolchain) {
	for _, chain := range cfg.Toolchains {
		if !withCaches {
			chain.Caches = nil
		}
		chains = append(chains, protocol.Toolchain{Name: chain.Name, Lend: chain.Lend, Caches: chain.Caches, Hide: chain.Hide})
	}
	return chains
}

// lendable lists a snapshot's ignored folders that hold nothing that is sent,
// nor anything that --withhold names by a path into them.
func (t *trip) lendable(snapshot *source.Snapshot) []string {
	withheld := ignore.Withholding(t.wishes.Withhold)
	byPath := ignore.Withholding(slices.DeleteFunc(slices.Clone(t.wishes.Withhold), func(glob string) bool {
		return !strings.Contains(strings.TrimSuffix(glob, "/"), "/") || strings.HasPrefix(glob, "**/")
	}))
	return slices.DeleteFunc(slices.Clone(snapshot.Ignored), func(folder string) bool {
		return snapshot.Manifest.Find(folder).Exists() || withheld.Covers(folder) || byPath.MayMatchBelow(folder)
	})
}

// mayLendDependencies is asked before a node is chosen.
func (t *trip) mayLendDependencies() bool {
	return !t.tools.noLend && t.borrows() && slices.ContainsFunc(t.placer.Nodes(), reach.IsLocal)
}

// findIgnored tells a snapshot of a commit or a result what its checkout ignores
// now. A guess by name could lend a folder that is not ignored, past the secret rules.
func (t *trip) findIgnored(ctx context.Context, i int) {
	snapshot, p := t.snapshots[i], t.parts[i]
	if snapshot.Ignored != nil || p.origin.Dest != "" {
		return
	}
	wishes := t.wishes
	wishes.History = config.HistoryNone
	now, release, err := t.take(ctx, p, wishes, "")
	if err == nil {
		snapshot.Ignored = slices.DeleteFunc(now.Ignored, func(folder string) bool { return !hasPlace(folder, snapshot.Manifest, now.Manifest) })
		release()
	} else if ctx.Err() == nil {
		t.notice("no dependency folder of %q is lent: %v", snapshot.Root, err)
	}
}

// hasPlace reports whether a folder of the checkout, whose files are now, belongs among
// the files that are sent: none of those is in its way, and the project that it serves is there.
func hasPlace(folder string, sent, now tree.Manifest) bool {
	isFile := func(e tree.Entry) bool { return e.Mode.IsBlob() }
	for above := folder; above != ""; above = tree.Parent(above) {
		if sent.Find(strings.TrimSuffix(above, "/")).Exists() || !sent.Find(above).Exists() && slices.ContainsFunc(now.Under(above), isFile) {
			return false
		}
	}
	return true
}

// planTools lists what this machine would lend. Of another node's, it can know
// only what is asked for by name.
func (t *trip) planTools(_ context.Context, plan *Plan) error {
	if err := t.checkPolicies(); err != nil {
		return err
	}
	nodes := t.placer.Nodes()
	local := slices.IndexFunc(nodes, reach.IsLocal)
	if local < 0 || !t.borrows() {
		if slices.ContainsFunc(nodes, func(node config.Node) bool { return node.Kubernetes == nil && node.Engine == nil }) {
			for _, folder := range t.tools.folders {
				plan.Lent = append(plan.Lent, Lent{Path: folder, For: "--tool"})
			}
		}
		for _, chain := range toolchainsOf(t.config, !t.tools.noLend) {
			for i, folder := range slices.Concat(chain.Lend, chain.Caches) {
				if t.borrows() && slices.ContainsFunc(nodes, func(node config.Node) bool { return node.SSH != "" }) {
					plan.Lent = append(plan.Lent, Lent{folder, chain.Name, i >= len(chain.Lend)})
				}
			}
		}
		return nil
	}
	config := sandbox.Config{Path: os.Getenv("PATH"), Tools: t.toolsFor(nodes[local]), Hide: []string{filepath.Clean(t.home.Dir)}}
	for _, snapshot := range t.sources() {
		config.Hide = append(config.Hide, snapshot.Folders...)
	}
	loans, err := sandbox.Lent(config)
	if err != nil {
		return err
	}
	for _, loan := range loans {
		plan.Lent = append(plan.Lent, Lent{loan.Path, loan.For, loan.Writable})
	}
	kept, err := sandbox.KeptFrom(config)
	plan.Withheld = append(plan.Withheld, keptIn(plan.Dir, kept.Withheld)...)
	plan.Masked = append(plan.Masked, keptIn(plan.Dir, kept.Masked)...)
	return err
}

// keptIn describes secrets in lent folders. Those of the checkout at root get their paths in it.
func keptIn(root string, notes []protocol.Note) (described []Withheld) {
	for _, note := range notes {
		if root != "" {
			note.Path = strings.TrimPrefix(note.Path, root+"/")
		}
		described = append(described, Withheld{Path: note.Path, Rule: note.Reason, Lent: true})
	}
	return described
}
