//go:build linux

package namespaces

import (
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/cgroup"
	"github.com/ferry/ferry/internal/state"
)

// Check says why this machine cannot start the built-in sandbox, if it cannot. It tries one in a new folder under scratch.
func Check(scratch string) error {
	_, err := try(scratch, sandbox.Config{})
	return err
}

// TryLending returns the notices of a sandbox that lends what config says. It tries one in a new folder under scratch.
// If none starts, it leaves the explanation to Check.
func TryLending(scratch string, config sandbox.Config) []string {
	notices, _ := try(scratch, config)
	return notices
}

// try starts and closes a sandbox with empty folders, and returns its notices.
func try(scratch string, config sandbox.Config) (notices []string, err error) {
	dir, err := os.MkdirTemp(scratch, "check-")
	if err != nil {
		return nil, refusal(err)
	}
	defer func() { _ = state.RemoveAll(dir) }()
	config.Workspace = filepath.Join(dir, "workspace")
	config.Home = filepath.Join(dir, "home")
	config.Scratch = filepath.Join(dir, "scratch")
	config.Layers = filepath.Join(dir, "layers")
	for _, folder := range []string{config.Workspace, config.Home, config.Scratch} {
		if err := os.Mkdir(folder, 0o755); err != nil {
			return nil, refusal(err)
		}
	}
	s, err := bootAndFinish(currentIdentity(), cgroup.NoLimits(), config)
	if err != nil {
		return nil, err
	}
	return s.Notices(), s.Close()
}
