//go:build linux

package gpu

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	// cuda is the library through which every program reaches an NVIDIA GPU.
	cuda = "libcuda.so.1"
	// unifiedMemory is a device that CUDA needs, and that the driver does not make by itself.
	unifiedMemory = "/dev/nvidia-uvm"
	wslDir        = "/usr/lib/wsl"
	nvidiaModel   = "NVIDIA GPU"
)

// describeNVIDIA returns what the kernel says of each GPU, by the name of its device file.
// The number in that name is the minor one, which need not be the index that nvidia-smi shows.
func (m *machine) describeNVIDIA() map[string]map[string]string {
	all := map[string]map[string]string{}
	for _, file := range m.glob("/proc/driver/nvidia/gpus/*/information") {
		fields := readFields(file, ":")
		all["nvidia"+fields["Device Minor"]] = fields
	}
	return all
}

// makeNVIDIADevices has the driver's own set-user-id helper make the device files, which are missing until the first use after a boot.
// CUDA does the same outside a sandbox, and cannot inside one.
func (m *machine) makeNVIDIADevices() {
	const controlMinor = "255"
	described := m.describeNVIDIA()
	if len(described) == 0 && len(m.devices(control).Devices) == 0 {
		return
	}
	wanted := map[string][]string{control: {"-c", controlMinor}, unifiedMemory: {"-u", "-c", "0"}}
	for name, fields := range described {
		wanted["/dev/"+name] = []string{"-c", fields["Device Minor"]}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	for name, args := range wanted {
		if len(m.devices(name).Devices) == 0 {
			_ = exec.CommandContext(ctx, m.path("/usr/bin/nvidia-modprobe"), args...).Run() // what is still missing is noted later
		}
	}
}

// findNVIDIA goes by the device files. On a node that is a container itself, the kernel also lists the GPUs of its neighbours.
func (m *machine) findNVIDIA() (found Inventory) {
	described := m.describeNVIDIA()
	for _, file := range m.glob("/dev/nvidia[0-9]*") {
		name := filepath.Base(file)
		switch {
		case described[name]["GPU Excluded"] == "Yes":
		case m.isDivided(name):
			m.note("/dev/%s is divided by MIG, and only a CDI spec names its parts; make one with `nvidia-ctk cdi generate`", name)
		default:
			found.cards = m.addCard(found.cards, "/dev/"+name, cmp.Or(described[name]["Model"], nvidiaModel))
		}
	}
	if len(found.cards) == 0 {
		return found
	}
	for _, name := range []string{control, unifiedMemory} {
		if len(m.devices(name).Devices) == 0 {
			m.note("CUDA needs %s, which is missing; install nvidia-modprobe, or run a CUDA program as root once after each boot", name)
			return Inventory{}
		}
	}
	found.shared = m.devices(control, unifiedMemory, "/dev/nvidia-uvm-tools")
	found.shared.Driver = m.driver(append(m.cachedLibraryDirs(), libraryDirs...))
	if !hasCUDA(found.shared.Driver) {
		m.note("the NVIDIA driver's %s is missing; install it, and run ldconfig", cuda)
		return Inventory{}
	}
	if err := m.checkVersion(found.shared.Driver); err != nil {
		m.note("%v; restart the node", err)
		return Inventory{}
	}
	return found
}

// isDivided reports whether MIG divides the GPU whose device file has that name. CUDA can then use only its parts.
func (m *machine) isDivided(name string) bool {
	minor, ok := strings.CutPrefix(name, "nvidia")
	return ok && len(m.glob("/proc/driver/nvidia/capabilities/gpu"+minor+"/mig/gi*")) > 0
}

// findWSL counts one GPU, since a single device file leads to all that Windows has.
func (m *machine) findWSL() (found Inventory) {
	found.shared.Driver = m.driver([]string{wslDir + "/lib"})
	if hasCUDA(found.shared.Driver) {
		found.cards = m.addCard(nil, "/dev/dxg", nvidiaModel)
		// The libraries there only load the real ones from this folder.
		found.shared.System = []File{{m.path(wslDir + "/drivers"), wslDir + "/drivers"}}
	}
	return found
}
