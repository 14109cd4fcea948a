//go:build linux

package namespaces

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/docker"
	"github.com/ferry/ferry/internal/sandbox/subid"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// CheckDocker says why a sandbox on this node cannot have an engine of its own, as far as that shows without starting one.
func CheckDocker() error {
	_, err := currentIdentity().withDocker()
	return err
}

// withDocker returns the identity of a sandbox that has an engine, and so the subordinate ids too.
func (id identity) withDocker() (identity, error) {
	missing := slices.DeleteFunc([]string{"dockerd", "containerd", "runc", "iptables"}, func(program string) bool {
		_, found := sys.FindSystemProgram(program)
		return found
	})
	if len(missing) > 0 {
		return id, fault.New(fault.Uncontained, "--docker needs Docker's engine on the node, which lacks %s", strings.Join(missing, ", ")).
			WithHint("install it there, as with `sudo apt install docker.io`; its service need not run")
	}
	ranges, err := subid.Find()
	if err != nil {
		return id, err
	}
	id.subordinate = control.Owner(ranges)
	if sandbox.Self().UID != 0 {
		id.uids = append(slices.Clip(id.uids), syscall.SysProcIDMap{ContainerID: ranges.UID, HostID: ranges.UID, Size: subid.Count})
		id.gids = append(slices.Clip(id.gids), syscall.SysProcIDMap{ContainerID: ranges.GID, HostID: ranges.GID, Size: subid.Count})
	} else if !readIDRanges("/proc/self/uid_map").has(ranges.UID) || !readIDRanges("/proc/self/gid_map").has(ranges.GID) {
		return id, fault.New(fault.Uncontained, "--docker needs subordinate ids, and the node's user namespace has none to spare").
			WithHint("use a node that is no unprivileged container")
	}
	return id, nil
}

// dockerMounts returns the further mounts of a sandbox that has an engine, and makes their folders.
func dockerMounts(config sandbox.Config, host sandbox.Owner) ([]control.Mount, error) {
	run := filepath.Join(config.Scratch, "run")
	for _, folder := range []string{run, config.DockerStore} {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return nil, err
		}
		if err := os.Lchown(folder, host.UID, host.GID); err != nil {
			return nil, err
		}
	}
	return []control.Mount{
		{Kind: control.Writable, Source: run, Target: docker.RunDir},
		{Kind: control.Writable, Source: run, Target: "/var" + docker.RunDir},
		{Kind: control.Writable, Source: config.DockerStore, Target: docker.StoreDir},
		{Kind: control.Mask, Source: "/", Target: docker.CgroupDir, Required: true}, // an empty folder to mount on
	}, nil
}

// checkWritableForDocker refuses the writable folders of the user's in which an engine's root could do more than the command.
// In an idmapped one it could leave a program with the rights of the folder's owner. And the kernel lets it rename a mask's mount point.
func (plan *mountPlan) checkWritableForDocker() error {
	for _, m := range plan.Mounts {
		isMaskIn := func(inner control.Mount) bool { return inner.Kind == control.Mask && sys.Below(inner.Target, m.Target) }
		if !plan.HasDocker() || m.Kind != control.UserFolder || !m.Writable {
			continue
		}
		if m.Sent {
			return fault.New(fault.Uncontained, "--docker cannot go with a writable --mount of %q on a node whose user is root", m.Source).
				WithHint("carry the folder with --sync, or run ferry there as an ordinary user")
		}
		if slices.ContainsFunc(plan.Mounts, isMaskIn) {
			return fault.New(fault.Uncontained, "--docker cannot go with a writable --mount of %q, which holds a hidden folder", m.Source).
				WithHint("mount only the folder in it that the command writes to")
		}
	}
	return nil
}
