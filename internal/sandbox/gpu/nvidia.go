//go:build linux

package gpu

import (
	"cmp"
	"context"
	"debug/elf"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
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

var (
	// libraryDirs are where systems keep the driver if the loader's cache does not say.
	libraryDirs = []string{"/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/nvidia/lib64", "/run/opengl-driver/lib"}
	// libraryNames are the driver's libraries for computing and video.
	libraryNames = []string{"libcuda.so*", "libcudadebugger.so*", "libnvidia-*.so*", "libnvcuvid.so*", "libnvoptix.so*", "libdxcore.so"}
	programDirs  = []string{"/usr/bin", "/usr/local/bin", "/usr/local/nvidia/bin", "/run/current-system/sw/bin", wslDir + "/lib"}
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
	if len(described) == 0 && len(m.devices("/dev/nvidiactl").Devices) == 0 {
		return
	}
	wanted := map[string][]string{"/dev/nvidiactl": {"-c", controlMinor}, unifiedMemory: {"-u", "-c", "0"}}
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
		switch minor := strings.TrimPrefix(name, "nvidia"); {
		case described[name]["GPU Excluded"] == "Yes":
		case len(m.glob("/proc/driver/nvidia/capabilities/gpu"+minor+"/mig/gi*")) > 0:
			m.note("/dev/%s is divided by MIG, and only a CDI spec names its parts; make one with `nvidia-ctk cdi generate`", name)
		default:
			found.cards = m.addCard(found.cards, "/dev/"+name, cmp.Or(described[name]["Model"], nvidiaModel))
		}
	}
	if len(found.cards) == 0 {
		return found
	}
	for _, name := range []string{"/dev/nvidiactl", unifiedMemory} {
		if len(m.devices(name).Devices) == 0 {
			m.note("CUDA needs %s, which is missing; install nvidia-modprobe, or run a CUDA program as root once after each boot", name)
			return Inventory{}
		}
	}
	found.shared = m.devices("/dev/nvidiactl", unifiedMemory, "/dev/nvidia-uvm-tools")
	found.shared.Driver = m.driver(append(m.cachedLibraryDirs(), libraryDirs...))
	if !hasCUDA(found.shared.Driver) {
		m.note("the NVIDIA driver's %s is missing; install it, and run ldconfig", cuda)
		return Inventory{}
	}
	return found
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

// cachedLibraryDirs returns the folders in which the loader finds CUDA. Every format of its cache has the paths as C strings.
func (m *machine) cachedLibraryDirs() (dirs []string) {
	cache, _ := os.ReadFile(m.path("/etc/ld.so.cache")) // not every system has one
	for text := range strings.SplitSeq(string(cache), "\x00") {
		if dir, ok := strings.CutSuffix(text, "/"+cuda); ok && filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// driver returns the libraries in dirs, and nvidia-smi.
func (m *machine) driver(dirs []string) (files []File) {
	for _, dir := range dirs {
		for _, pattern := range libraryNames {
			for _, file := range m.glob(path.Join(dir, pattern)) {
				// Files of an older version may be left, but the name that the loader asks for leads to the one in use.
				if name := loaderName(file); name == filepath.Base(file) {
					files = addLibrary(files, file, name)
				}
			}
		}
	}
	for _, dir := range programDirs {
		files = addFile(files, m.path(dir+"/nvidia-smi"), ProgramDir+"/nvidia-smi")
	}
	return files
}

func hasCUDA(driver []File) bool {
	return slices.ContainsFunc(driver, func(f File) bool { return path.Base(f.Target) == cuda })
}

// loaderName returns the name by which programs ask for a library. It is "" if the file is no library for this processor.
func loaderName(file string) string {
	library, err := elf.Open(file)
	if err != nil {
		return ""
	}
	defer func() { _ = library.Close() }()
	own := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]
	if library.Machine != own || !strings.Contains(filepath.Base(file), ".so") {
		return ""
	}
	names, _ := library.DynString(elf.DT_SONAME) // without one, a library goes by its file's name
	return filepath.Base(append(names, file)[0])
}

func addLibrary(files []File, file, name string) []File {
	files = addFile(files, file, path.Join(LibraryDir, name))
	if name == cuda {
		// Many programs open it by this name, and compilers such as Triton link to it.
		files = addFile(files, file, LibraryDir+"/libcuda.so")
	}
	return files
}

// addFile adds the file that source leads to, unless there is none, or the target is taken.
func addFile(files []File, source, target string) []File {
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil || slices.ContainsFunc(files, func(f File) bool { return f.Target == target }) {
		return files
	}
	return append(files, File{resolved, target})
}
