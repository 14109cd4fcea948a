//go:build linux

package pod

import (
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/state"
)

// Enclosure is what keeps the commands of a pod from the network.
type Enclosure string

// The enclosures.
const (
	Open   Enclosure = "open"                  // nothing does, so the proxy is only advisory
	Nested Enclosure = control.NestedEnclosure // a network namespace that init makes
	Sealed Enclosure = "sealed"                // a network policy that was seen to cut off the whole pod
)

// A volume is the folder of a pod's volume, as the node sees it.
type volume string

func (v volume) path(parts ...string) string {
	return filepath.Join(append([]string{string(v)}, parts...)...)
}

// enclosure returns what PrepareVolume has recorded.
func (v volume) enclosure() (Enclosure, error) {
	text, err := state.Read(v.path(protocol.PodShown, control.EnclosureFile))
	return Enclosure(text), err
}

// PrepareVolume makes, in the volume at dir, what the command's container mounts. program is this program's path.
func PrepareVolume(dir, program string, enclosure Enclosure) error {
	v := volume(dir)
	apartPoint := protocol.PodShown + strings.TrimPrefix(protocol.PodApartInside, control.FerryDir)
	folders := []string{protocol.PodShown, protocol.PodWorkspace, protocol.PodHome, protocol.PodApart, protocol.PodScratch, apartPoint}
	for _, folder := range folders {
		if err := os.MkdirAll(v.path(folder), 0o755); err != nil {
			return err
		}
		// A volume with a group passes on a setgid bit, which folders at home do not have.
		if err := os.Chmod(v.path(folder), 0o755); err != nil {
			return err
		}
	}
	if err := os.Chmod(v.path(protocol.PodScratch), 0o777|os.ModeSticky); err != nil {
		return err
	}
	if err := Duplicate(program, v.path(protocol.PodShown, protocol.NodeName)); err != nil {
		return err
	}
	if err := os.WriteFile(v.path(protocol.PodShown, control.Marker), nil, 0o644); err != nil {
		return err
	}
	sockets := "@ferry-node-" + rand.Text() + " @ferry-init-" + rand.Text()
	if err := state.Write(v.path(protocol.PodShown, control.PodSocketsFile), []byte(sockets), state.Disposable); err != nil {
		return err
	}
	resolver := []byte(sandbox.ResolvConf)
	if enclosure != Nested {
		resolver, _ = os.ReadFile("/etc/resolv.conf") // commands share the pod's network, and a pod may have no name server
	}
	if err := os.WriteFile(v.path(protocol.PodResolver), resolver, 0o644); err != nil {
		return err
	}
	return state.Write(v.path(protocol.PodShown, control.EnclosureFile), []byte(enclosure), state.Disposable)
}

// layOut makes a symlink for each bind of a Config.Layout. The links to read-only
// files lead under /.ferry, and it returns the binds that put those files there.
func (v volume) layOut(layout []sandbox.Bind) (files []sandbox.Bind, err error) {
	for i, bind := range layout {
		leadsTo := fmt.Sprint(control.FerryDir, "/files/", i, "/", path.Base(bind.Target))
		if name, apart := strings.CutPrefix(bind.Source, v.path(protocol.PodApart)+"/"); apart {
			leadsTo = path.Join(protocol.PodApartInside, name)
		} else if info, err := os.Stat(bind.Source); err == nil && info.Mode().IsRegular() && !bind.Writable {
			files = append(files, sandbox.Bind{Source: bind.Source, Target: leadsTo})
		} else {
			return nil, fault.New(fault.Uncontained, "--mount cannot be had in a pod, which has no folders of a machine's").
				WithHint("carry the folder with --source")
		}
		if err := v.link(bind.Target, leadsTo); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// link makes a symlink at target, which is a path inside.
func (v volume) link(target, leadsTo string) error {
	folder, name, ok := protocol.InPodVolume(target)
	if !ok {
		return fmt.Errorf("nothing can be shown at %s", target)
	}
	root, err := os.OpenRoot(v.path(folder))
	if err != nil {
		return err
	}
	defer root.Close()
	_ = root.Remove(name) // the mount point, if one has been made
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	return root.Symlink(leadsTo, name)
}
