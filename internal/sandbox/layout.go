//go:build linux

package sandbox

import (
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/fault"
)

// layOut returns the mounts of Config.Layout.
func (l *lending) layOut(binds []Bind) (mounts []mount, err error) {
	for _, bind := range binds {
		m := mount{Kind: folderOf, Target: l.inside(bind.Target), Readable: true, Writable: bind.Writable}
		if !filepath.IsAbs(m.Target) || holdsAny(m.Target, []string{workspaceDir, l.home}) || within(m.Target, ferryDir) || withinAny(m.Target, socketFolders) {
			return nil, fault.New(fault.Uncontained, "nothing can be shown at %q, which is the sandbox's own", bind.Target).WithHint("choose another place inside")
		}
		// A command may have put a symlink in a writable folder. It is then mounted
		// as the link that it is, and shows nothing of where it leads.
		parent, _ := resolve(filepath.Dir(bind.Source))
		if slices.ContainsFunc(mounts, func(outer mount) bool { return outer.Writable && within(parent, outer.Source) }) {
			m.Source = filepath.Join(parent, filepath.Base(bind.Source))
		} else if m.Source, _ = resolve(bind.Source); m.Source == "" {
			return nil, fault.New(fault.Uncontained, "the node has no %q", bind.Source).WithHint("give a path on the node")
		}
		if slices.Contains(socketFolders, m.Source) {
			return nil, fault.New(fault.Uncontained, "%q is never shown, since the node's sockets or devices lie in it", bind.Source).WithHint("name a folder in it")
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}
