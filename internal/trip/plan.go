package trip

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/lending"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// A Preview is what a run would send, and where.
type Preview struct {
	Spec *spec.Spec
	// Nodes are those of the Spec's that would not refuse the run out of hand.
	Nodes []config.Node
	Trees []TreePreview
	Lent  []lending.Loan
	// Kept lists the secrets in lent folders, which the sandbox would cover.
	Kept protocol.Kept
	// Stays lists what the agent has at home and would lack in the sandbox.
	Stays []protocol.Note
	// Outside names the files that refer to something which would not travel.
	Outside []protocol.Note
	// Built names the image if ferry builds it. Recipes lists the checkout's own, if the options choose no image.
	Built   string
	Recipes []protocol.Note
}

// A TreePreview is what would travel of one tree. Its paths are in that tree.
type TreePreview struct {
	// Record is what the run would keep of the tree. Its Sent is the snapshot.
	Record runs.Tree
	Files  int
	Bytes  int64
	// Included are the ignored files that would travel one way.
	Included     []string
	Largest      []source.Part
	Repositories []Repository
}

// A Repository is one whose history would travel.
type Repository struct {
	Path    string
	Commits int
	Shallow bool
}

// Plan goes through the steps of a run up to the snapshots, so it refuses what the run would. It contacts no node.
func Plan(ctx context.Context, c *call.Call, options settings.Values, streams call.Streams) (*Preview, error) {
	s, err := Resolve(ctx, c, spec.Request{Options: options}, streams)
	if err != nil {
		return nil, err
	}
	preview := &Preview{Spec: s}
	if preview.Nodes, err = willingNodes(ctx, s, services{}); err != nil {
		return nil, err
	}
	taken, err := takeSnapshots(ctx, s)
	defer taken.close()
	if err != nil {
		return nil, err
	}
	if len(taken.services.List) > 0 {
		if preview.Nodes, err = willingNodes(ctx, s, taken.services); err != nil {
			return nil, err
		}
	}
	for i, snapshot := range taken.list {
		tree, err := previewTree(ctx, taken.records[i], snapshot)
		if err != nil {
			return nil, err
		}
		preview.Trees = append(preview.Trees, tree)
	}
	if taken.image != nil {
		preview.Built = taken.image.Image
	}
	if s.Sandbox.Image == "" || s.Sandbox.Image == protocol.DefaultImage {
		preview.Recipes = spec.Recipes(s.Dir)
	}
	preview.Outside = outsideReferences(s, taken)
	preview.Stays = agentStays(s, taken.list)
	local := slices.IndexFunc(preview.Nodes, kinds.IsHome)
	if local < 0 || !s.IsBuiltIn() {
		preview.Lent = namedLoans(s, preview.Nodes)
		return preview, nil
	}
	toLend := sandbox.Config{
		Path:  os.Getenv("PATH"),
		Tools: toolsFor(s, preview.Nodes[local], taken.list),
		Hide:  []string{filepath.Clean(c.Home.Dir)},
	}
	for i, snapshot := range taken.list {
		if !s.Trees[i].IsSynced() {
			toLend.Hide = append(toLend.Hide, snapshot.Folders...)
		}
	}
	if preview.Lent, err = lending.Loans(toLend); err != nil {
		return nil, err
	}
	preview.Kept, err = lending.KeptFrom(toLend)
	return preview, err
}

// willingNodes leaves out the nodes that are known to refuse the run. If none is left, it fails as the run would.
func willingNodes(ctx context.Context, s *spec.Spec, beside services) (willing []config.Node, err error) {
	placer := newPlacer(s.Call, s, "", protocol.View{})
	placer.Start.Pod.Services = beside.inPod
	for _, node := range placer.Nodes() {
		if refusal := s.Call.Dialer.For(node).Accepts(&placer.Start); refusal != nil {
			placer.PassOver(node, refusal)
		} else if !kinds.IsHome(node) || s.Nodes.NoEngine == nil {
			willing = append(willing, node)
		}
	}
	if len(willing) == 0 {
		_, err = placer.Place(ctx) // it contacts no node that has been passed over
	}
	return willing, err
}

func previewTree(ctx context.Context, record runs.Tree, snapshot *source.Snapshot) (TreePreview, error) {
	const largest = 5
	preview := TreePreview{Record: record, Largest: source.Largest(snapshot.Manifest, largest)}
	for _, e := range snapshot.Manifest {
		if !e.Mode.IsBlob() {
			continue
		}
		preview.Files++
		preview.Bytes += e.Size
		if e.Flags&protocol.OneWay != 0 {
			preview.Included = append(preview.Included, e.Path)
		}
	}
	for i := 0; i < len(snapshot.Repos) && !snapshot.NoGit; i++ {
		commits, shallow, err := snapshot.History(ctx, &snapshot.Repos[i])
		if err != nil {
			return preview, err
		}
		preview.Repositories = append(preview.Repositories, Repository{snapshot.Repos[i].Path, commits, shallow})
	}
	return preview, nil
}

// namedLoans lists what other machines would lend, as far as that is known here: what the user has asked for by name.
func namedLoans(s *spec.Spec, nodes []config.Node) (loans []lending.Loan) {
	if slices.ContainsFunc(nodes, func(node config.Node) bool { return kinds.Traits(node).HasHostFolders }) {
		for _, folder := range s.Tools.Folders {
			loans = append(loans, lending.Loan{Path: folder, For: "--tool"})
		}
	}
	if !s.IsBuiltIn() || !slices.ContainsFunc(nodes, func(node config.Node) bool { return kinds.Traits(node).IsOtherMachine() }) {
		return loans
	}
	for _, chain := range spec.Toolchains(s.Config, !s.Tools.NoLend) {
		for _, folder := range chain.Lend {
			loans = append(loans, lending.Loan{Path: folder, For: chain.Name})
		}
		for _, folder := range chain.Caches {
			loans = append(loans, lending.Loan{Path: folder, For: chain.Name, Writable: true})
		}
	}
	return loans
}
