//go:build linux

package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// layOut stands in for mounts with symlinks, since a pod's mounts are fixed
// before it is known what a run needs. It adds read-only files to shown.
func (p pod) layOut(layout []Bind, shown *mirror) error {
	for i, bind := range layout {
		leadsTo := fmt.Sprint(ferryDir, "/files/", i, "/", path.Base(bind.Target))
		if name, apart := strings.CutPrefix(bind.Source, p.path(protocol.PodApart)+"/"); apart {
			leadsTo = path.Join(protocol.PodApartInside, name)
		} else if info, err := os.Stat(bind.Source); err == nil && info.Mode().IsRegular() && !bind.Writable {
			shown.binds = append(shown.binds, Bind{Source: bind.Source, Target: leadsTo})
		} else {
			return fault.New(fault.Uncontained, "--mount cannot be had in a pod, which has no folders of a machine's").WithHint("carry the folder with --source")
		}
		if err := p.link(bind.Target, leadsTo); err != nil {
			return err
		}
	}
	return nil
}

// link makes a symlink at target, a path inside.
func (p pod) link(target, leadsTo string) error {
	folder, name, ok := protocol.InPodVolume(target)
	if !ok {
		return fmt.Errorf("nothing can be shown at %s", target)
	}
	root, err := os.OpenRoot(p.path(folder))
	if err != nil {
		return err
	}
	defer root.Close()
	_ = root.Remove(name) // the mount point, if one has been made
	return cmp.Or(root.MkdirAll(path.Dir(name), 0o755), root.Symlink(leadsTo, name))
}
