//go:build linux

package namespaces

import (
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/gpu"
)

// gpuMounts returns the devices of a grant, and the folders of /sys that their driver reads.
func gpuMounts(grant gpu.Grant) (mounts []control.Mount) {
	if len(grant.Devices) == 0 {
		return nil
	}
	for _, device := range grant.Devices {
		mounts = append(mounts, control.Mount{Kind: control.Device, Source: device.Source, Target: device.Target})
	}
	for _, folder := range gpu.SysFolders {
		if paths.IsFolder(folder) {
			mounts = append(mounts, control.Mount{Kind: control.ReadOnly, Source: folder, Target: folder})
		}
	}
	return mounts
}
