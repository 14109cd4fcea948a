//go:build linux

package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/supervisor/agenthome"
	"github.com/ferry/ferry/internal/node/supervisor/gateway"
	"github.com/ferry/ferry/internal/node/supervisor/layout"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/state"
)

// VariablesFile is where a node remembers its login shell's settings for
// toolchains, a line each.
func VariablesFile(nodeDir string) string { return filepath.Join(nodeDir, "variables") }

// Variables returns what VariablesFile holds.
func Variables(nodeDir string) []string {
	saved, _ := state.Read(VariablesFile(nodeDir))
	return strings.FieldsFunc(saved, func(c rune) bool { return c == '\n' })
}

// sandboxConfig says what the sandbox shows, and makes the mount points. The trees must be added.
func (r *run) sandboxConfig(trip *protocol.Trip) (config sandbox.Config, err error) {
	w := r.trees.Workspace
	stateDir := filepath.Dir(r.nodeDir)
	config = sandbox.Config{
		Run:          r.folder.ID(),
		Workspace:    w.Root(),
		Home:         w.Home(),
		Scratch:      r.folder.Scratch(),
		Shown:        r.folder.Shown(),
		Hide:         append(trip.Hide, stateDir),
		Path:         r.request.Path,
		Tools:        trip.Tools,
		Layers:       filepath.Join(w.Dir, "layers"),
		DockerStore:  r.dockerStore(),
		Inherited:    r.inherited(),
		Search:       r.search,
		GPUs:         r.gpus,
		AnnounceKept: len(trip.Command.Args) == 0, // a session has no summary until it ends
	}
	config.Lasts = slices.ContainsFunc(trip.Trees, func(t protocol.Tree) bool { return t.Tracked != "" })
	for _, t := range w.Trees {
		config.ReadOnly = append(config.ReadOnly, sandbox.Bind{Source: t.LentDir(), Target: protocol.LentDir(t.Name)})
		for _, repo := range t.Repos {
			config.GitDirs = append(config.GitDirs, filepath.Join(t.Path(), repo.Path, ".git"))
			if err := os.MkdirAll(t.ShownHistory(repo), 0o755); err != nil {
				return config, err
			}
			config.ReadOnly = append(config.ReadOnly, sandbox.Bind{Source: t.ShownHistory(repo), Target: t.HistoryDir(repo)})
		}
	}
	planner := layout.Planner{Workspace: w, FilesDir: r.folder.Path("files"), StateDir: stateDir, Notice: r.notices.add}
	config.Layout, err = planner.Binds(trip.Layout)
	for _, socket := range r.sockets {
		config.Layout = append(config.Layout, socket.Binds()...)
		err = errors.Join(err, w.MakeMountPoint(socket.Socket, false))
	}
	return config, err
}

// listenOnSockets makes the sockets of the forwards that have a path inside.
func (r *run) listenOnSockets(forwards []protocol.Forward) (err error) {
	r.sockets, err = gateway.ListenOnSockets(r.folder.Path("sockets"), forwards)
	if kind := r.backend.Traits().Info.Kind; len(r.sockets) > 0 && (kind == protocol.NoSandbox || kind == "pod") {
		return fault.New(fault.Uncontained, "--forward cannot put a socket at %s in a pod, or without a sandbox", r.sockets[0].Socket).
			WithHint("put it on a port: --forward PORT:%s", r.sockets[0].Target)
	}
	return err
}

// withLending adds to config what earlier runs have noted on the node about lent folders.
func (r *run) withLending(config sandbox.Config) sandbox.Config {
	if !config.Tools.Local {
		config.Variables = Variables(r.nodeDir)
	}
	config.ResetDependencies = r.trees.Workspace.TakeLockfileMismatch(config.Tools.Locks)
	return config
}

func (r *run) gatewayConfig(trip *protocol.Trip, box *sandbox.Sandbox) gateway.Config {
	info := r.backend.Traits().Info
	return gateway.Config{
		Network:        trip.Network,
		Run:            r.folder.ID(),
		Shown:          r.folder.Shown(),
		Workspace:      r.trees.Workspace.Root(),
		TrafficLog:     r.folder.Attachment(protocol.TrafficLog),
		SharesLoopback: info.Kind == protocol.NoSandbox,
		OwnNetwork:     !info.Advisory && !info.Sealed,
		Sockets:        r.sockets,
		ImageSources:   box.PackageSources(),
		HasDocker:      r.request.Start.Sandbox.Docker,
		PutInHome:      func(files []protocol.HomeFile) error { return agenthome.SetPackageFiles(r.trees.Workspace, files) },
		Notice:         r.notices.add,
		Widened:        r.trees.Workspace.Retire,
		Use:            r.jobs.Use,
	}
}
