//go:build linux

package supervisor

import (
	"os"
	"path"
	"path/filepath"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
)

// makeServiceMountPoints makes the folders for mounts that lie in a mount of the workspace, where the engine cannot write.
func (r *run) makeServiceMountPoints(all []protocol.Service) error {
	w := r.trees.Workspace
	for _, service := range all {
		for _, inner := range service.Mounts {
			outer := enclosing(inner, service.Mounts)
			if outer.Kind != protocol.WorkspacePath {
				continue
			}
			point := path.Join(outer.Source, inner.Target[len(outer.Target):])
			if !showsFile(w.Root(), inner) {
				if err := w.AddScaffold(point); err != nil {
					return err
				}
			} else if w.IsVacant(point) {
				// The command would take an empty file for its own.
				const text = "the service %s mounts a file at %s, inside a folder of the checkout that has none there"
				return fault.New(fault.Refused, text, service.Name, inner.Target).
					WithHint("put a file there, with --stand-in if it is not to be committed")
			}
		}
	}
	return nil
}

// enclosing returns the nearest of mounts that inner lies in, or a zero one.
func enclosing(inner protocol.ServiceMount, mounts []protocol.ServiceMount) (outer protocol.ServiceMount) {
	for _, m := range mounts {
		if m.Target != inner.Target && paths.Holds(m.Target, inner.Target) && len(m.Target) > len(outer.Target) {
			outer = m
		}
	}
	return outer
}

func showsFile(root string, m protocol.ServiceMount) bool {
	if m.Kind != protocol.WorkspacePath {
		return m.Kind == protocol.GivenFile
	}
	info, err := os.Lstat(filepath.Join(root, m.Source))
	return err == nil && !info.IsDir()
}
