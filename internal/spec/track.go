package spec

import (
	"path"
	"slices"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport/kinds"
)

// checkTracked refuses a --track that names no tree of an image's own.
func (s *Spec) checkTracked() error {
	var taken claims
	for _, tree := range s.Trees {
		if !tree.Origin.Tracked {
			taken = append(taken, claim{tree.Root, tree.Place()})
		}
	}
	for _, folder := range s.trackedFolders() {
		overlaps := func(own string) bool { return paths.Holds(own, folder) || paths.Holds(folder, own) }
		own := []string{"/.ferry", "/dev", "/proc", "/sys", "/tmp", "/var/tmp", protocol.WorkspaceDir, protocol.PodHomeInside}
		if folder == "/" || slices.ContainsFunc(own, overlaps) {
			return fault.New(fault.Usage, "--track: %q is not the image's, since the sandbox has its own there", folder).
				WithHint("name the project's folder in the image, such as /testbed")
		}
		if err := taken.add("--track", folder); err != nil {
			return err
		}
	}
	hasImage := s.Sandbox.Image != "" || slices.ContainsFunc(s.Nodes.Nodes(), func(n config.Node) bool { return kinds.Traits(n).PerRun })
	if !hasImage && (len(s.Options.Track) > 0 || slices.ContainsFunc(s.Trees, func(t source.Tree) bool { return t.Origin.Tracked })) {
		return fault.New(fault.Usage, "--track needs an image").WithHint("name one with --image; --source sends a folder from here")
	}
	return nil
}

func (s *Spec) trackedFolders() (folders []string) {
	for _, folder := range s.Options.Track {
		if folder = path.Clean(folder); !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// Untracked lists the folders of --track that are not among the Trees yet.
func (s *Spec) Untracked() []string {
	return slices.DeleteFunc(s.trackedFolders(), func(folder string) bool {
		return slices.ContainsFunc(s.Trees, func(tree source.Tree) bool { return tree.Origin.Dest == folder })
	})
}

// Tracking returns s with one more tree: the folder in the image, of which root is home's copy.
func (s *Spec) Tracking(folder, root string) *Spec {
	origin := runs.Origin{Beside: true, Plain: true, Tracked: true, Name: "track-" + state.Key(folder)[:8], Dest: folder}
	with := *s
	with.Trees = append(slices.Clip(s.Trees), source.Tree{Checkout: &source.Checkout{Root: root}, Origin: origin})
	return &with
}

// Bare returns the Spec of a run of ferry's own program in the same image, which is given nothing and reaches nothing.
func (s *Spec) Bare(command ...string) *Spec {
	box := s.Sandbox
	box.Entrypoint = false
	box.Docker = false
	box.Services = nil
	box.GPUs = 0
	box.Workdir = ""
	box.Program = ""
	bare := &Spec{
		Call: s.Call.InBackground(), Config: s.Config, Dir: s.Dir, Kept: runs.KeptOptions{MaxSize: s.Kept.MaxSize},
		Tools: Tools{NoLend: true}, Network: Network{Advisory: true}, Sandbox: box, Nodes: s.Nodes,
	}
	bare.Options.Command = command
	return bare
}
