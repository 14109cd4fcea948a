package trip

import (
	"context"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/toolchain"
	"github.com/ferry/ferry/internal/transport/kinds"
	"github.com/ferry/ferry/internal/tree"
)

// toolsFor tells node what to lend: the toolchains and caches that the project uses,
// and, if node is this machine, the checkouts' own dependency folders.
func toolsFor(s *spec.Spec, node config.Node, list []*source.Snapshot) protocol.Tools {
	var project toolchain.Project
	for i, snapshot := range list {
		if !s.Trees[i].IsSynced() {
			project.Add(snapshot.Manifest)
		}
	}
	project.AddCommands(slices.Concat(s.Options.Command, []string{s.Tools.Setup, s.Options.Check})...)
	if s.Agent.Kit != nil {
		project.AddCommands(s.Agent.Kit.Needs()...)
	}
	tools := protocol.Tools{
		Setup:      s.Tools.Setup,
		Folders:    s.Tools.Folders,
		Pins:       project.Pins,
		Locks:      project.Locks(),
		Local:      kinds.IsHome(node),
		Offline:    s.Tools.Setup == "" && (s.Network.None || len(s.Network.Proxy.Rules) == 0),
		Toolchains: spec.Toolchains(s.Config, !s.Tools.NoLend),
		Allow:      s.Kept.Allow,
	}
	if s.Checkout() != nil {
		tools.SetupScripts = toolchain.ScriptsNamed(tools.Setup, list[0].Manifest, protocol.WorkspaceDir+"/"+list[0].Name)
	}
	if !s.Tools.NoLend {
		tools.Languages = project.Languages
		tools.Installs = !tools.Offline
	}
	for i, snapshot := range list {
		if tools.Local && s.IsBuiltIn() && !s.Trees[i].IsSynced() {
			tools.Checkouts = append(tools.Checkouts, lendingCheckout(s, s.Trees[i], snapshot))
		}
	}
	if tools.Local && s.IsBuiltIn() {
		tools.Pointers = pointers(s, list)
	}
	return tools
}

// lendingCheckout describes a tree on this machine, whose dependency folders the sandbox may borrow.
func lendingCheckout(s *spec.Spec, from source.Tree, snapshot *source.Snapshot) protocol.Checkout {
	checkout := protocol.Checkout{
		Tree:     snapshot.Name,
		Path:     snapshot.Root,
		Withhold: slices.Concat(from.Origin.Withhold, s.Kept.Withhold),
		Allow:    from.Origin.Own(s.Kept.Allow),
	}
	if s.Tools.NoLend {
		return checkout
	}
	var configured []string
	for _, chain := range s.Config.Toolchains {
		configured = append(configured, chain.Dependencies...)
	}
	folders := lendable(snapshot, s.Kept.Withhold)
	checkout.Dependencies, checkout.Stamp = toolchain.Dependencies(snapshot.Root, folders, ignore.Globs(configured).Covers)
	return checkout
}

// lentTo lists the folders of a tree that tools lends it.
func lentTo(tools protocol.Tools, snapshot *source.Snapshot) []string {
	for _, checkout := range tools.Checkouts {
		if checkout.Tree == snapshot.Name {
			return checkout.Dependencies
		}
	}
	return nil
}

// lendable lists a snapshot's ignored folders that hold nothing that is sent, nor anything that withhold names by a path into them.
func lendable(snapshot *source.Snapshot, withhold []string) []string {
	withheld := ignore.Withholding(withhold)
	byPath := ignore.Withholding(slices.DeleteFunc(slices.Clone(withhold), func(glob string) bool {
		return !strings.Contains(strings.TrimSuffix(glob, "/"), "/") || strings.HasPrefix(glob, "**/")
	}))
	return slices.DeleteFunc(slices.Clone(snapshot.Ignored), func(folder string) bool {
		return snapshot.Manifest.Find(folder).Exists() || withheld.Covers(folder) || byPath.MayMatchBelow(folder)
	})
}

// mayLendDependencies can be asked before a node is chosen.
func mayLendDependencies(s *spec.Spec) bool {
	return !s.Tools.NoLend && s.IsBuiltIn() && slices.ContainsFunc(s.Nodes.Nodes(), kinds.IsHome)
}

// findIgnored tells a snapshot of a commit, or of an earlier result, what its checkout ignores
// now. A guess by name could lend a folder that is not ignored, past the secret rules.
func findIgnored(ctx context.Context, s *spec.Spec, from source.Tree, snapshot *source.Snapshot) {
	if snapshot.Ignored != nil || from.IsSynced() {
		return
	}
	kept := s.Kept
	kept.History = settings.HistoryNone
	now, release, err := s.Call.Take(ctx, from, kept, "")
	if err != nil {
		if ctx.Err() == nil {
			s.Call.Notice("no dependency folder of %q is lent: %v", snapshot.Root, err)
		}
		return
	}
	defer release()
	hasNoPlace := func(folder string) bool { return !hasPlace(folder, snapshot.Manifest, now.Manifest) }
	snapshot.Ignored = slices.DeleteFunc(now.Ignored, hasNoPlace)
}

// hasPlace reports whether a folder of the checkout, whose files are now, belongs among the files
// that are sent: none of those is in its way, and the project that it serves is among them.
func hasPlace(folder string, sent, now tree.Manifest) bool {
	isFile := func(e tree.Entry) bool { return e.Mode.IsBlob() }
	for above := folder; above != ""; above = tree.Parent(above) {
		fileInTheWay := sent.Find(strings.TrimSuffix(above, "/")).Exists()
		projectMissing := !sent.Find(above).Exists() && slices.ContainsFunc(now.Under(above), isFile)
		if fileInTheWay || projectMissing {
			return false
		}
	}
	return true
}
