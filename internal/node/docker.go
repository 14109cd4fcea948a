//go:build linux

package node

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/sandbox/backend/namespaces"
	"github.com/ferry/ferry/internal/sandbox/subid"
	"github.com/ferry/ferry/internal/state"
)

// probeDocker says whether a run on this node can have an engine of its own.
func probeDocker() string {
	err := namespaces.CheckDocker()
	if err == nil {
		_, err = subid.Usage(os.DevNull) // which tries to get the ids
	}
	if err != nil {
		return err.Error()
	}
	return "--docker can be had"
}

// hasDockerStore reports whether any workspace of the node has had an engine.
func hasDockerStore(nodeDir string) bool {
	hasOne := func(dir string) bool { return state.Exists(filepath.Join(dir, workspace.DockerStoreName)) }
	for _, repository := range state.Names(store.Root(nodeDir)) {
		for _, rules := range state.Names(filepath.Join(store.Root(nodeDir), repository)) {
			if slices.ContainsFunc(workspacesOf(filepath.Join(store.Root(nodeDir), repository, rules)), hasOne) {
				return true
			}
		}
	}
	return false
}

// measure is state.Usage, with all that containers have written.
func (c *collector) measure(path string) int64 {
	if c.hasDockerStore {
		if usage, err := subid.Usage(path); err == nil {
			return usage
		}
	}
	return state.Usage(path)
}

// finishRemoval goes on with the removal of trash that has failed with err, if the files of containers may be the cause.
func finishRemoval(trash string, err error) error {
	if errors.Is(err, os.ErrPermission) && state.Exists(trash) && subid.MakeAccessible(trash) == nil {
		return state.RemoveAll(trash)
	}
	return err
}
