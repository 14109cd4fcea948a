package spec

import (
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/compose"
	"github.com/ferry/ferry/internal/devcontainer"
	"github.com/ferry/ferry/internal/dotenv"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/tree"
)

// withServices gives sandbox the paths of its compose files, counted from the checkout's root. They are read from the snapshot.
// Those of a dev container come first.
func (in inputs) withServices(sandbox protocol.Sandbox, own devcontainer.Container, isVisit bool) (protocol.Sandbox, error) {
	sandbox.Services = nil
	if own.HasOthers {
		sandbox.Services = slices.Clone(own.ComposeFiles)
		sandbox.OwnService = own.Service
		sandbox.IdleServices = own.IdleServices
	} else if isVisit {
		sandbox.OwnService = in.earlier.Surroundings.Sandbox.OwnService
		sandbox.IdleServices = in.earlier.Surroundings.Sandbox.IdleServices
	}
	for i, file := range in.options.Sandbox.Services {
		full := in.call.Absolute(file)
		if isConfigured := i < len(in.config.Run.Sandbox.Services); isConfigured && !filepath.IsAbs(file) {
			full = filepath.Join(in.call.Root(), file)
		}
		// The folder may be named by way of a symlink, which the checkout's root never is.
		if folder, err := filepath.EvalSymlinks(filepath.Dir(full)); err == nil {
			full = filepath.Join(folder, filepath.Base(full))
		}
		below, err := filepath.Rel(in.call.Root(), full)
		if err != nil || !filepath.IsLocal(below) {
			return sandbox, fault.New(fault.Usage, "--services: %q is not in the checkout", file).
				WithHint("name a compose file that travels")
		}
		if !slices.Contains(sandbox.Services, below) {
			sandbox.Services = append(sandbox.Services, below)
		}
	}
	switch {
	case len(sandbox.Services) == 0:
	case in.options.NoWorkspace:
		return sandbox, errClash("--services", "--no-workspace")
	case sandbox.Kind == protocol.NoSandbox:
		return sandbox, errClash("--services", "--sandbox none")
	case sandbox.Direct:
		return sandbox, errClash("--services", "--net direct")
	}
	return sandbox, nil
}

// ComposeVariables returns the variables that the user has passed. Those that a dev container sets are its own alone.
func (s *Spec) ComposeVariables() []string {
	passed := slices.Clone(s.Env)
	for _, variable := range s.Image.container.Env {
		if i := slices.Index(passed, variable); i >= 0 {
			passed = slices.Delete(passed, i, i+1)
		}
	}
	return Environment(passed)
}

// HomeVariables says which variables `docker compose` would find here. It has no values.
func (s *Spec) HomeVariables() compose.HomeVariables {
	inFile := func(name string) []string {
		dir, err := tree.OpenGuarded(s.Call.Root())
		if err != nil {
			return nil
		}
		defer dir.Close()
		return dotenv.Names(name, dir.ReadRules(name))
	}
	return compose.HomeVariables{Exported: mapped(os.Environ(), nameOf), InFile: inFile}
}

// ComposeTree returns a snapshot as compose files may see it.
func ComposeTree(snapshot *source.Snapshot) compose.Tree {
	t := compose.Tree{Place: path.Join(protocol.WorkspaceDir, snapshot.Name), Manifest: snapshot.Manifest, Objects: snapshot}
	for _, withheld := range snapshot.Withheld {
		if !withheld.Past {
			t.Withheld = append(t.Withheld, withheld.Path)
		}
	}
	return t
}
