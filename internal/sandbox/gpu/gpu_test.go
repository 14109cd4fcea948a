//go:build linux

package gpu

import (
	"crypto/rand"
	"debug/elf"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/testbed"
)

// files describes a machine: each path has its content, or is a device.
type files map[string]string

const aDevice, linkTo = "a device", "a link to "

// library is the least that passes for one.
func library(machine elf.Machine) string {
	header := elf.Header64{Type: uint16(elf.ET_DYN), Machine: uint16(machine), Version: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	content, _ := binary.Append(nil, binary.LittleEndian, header)
	return string(content)
}

// loaderCache lists paths in their order. As in a real one, the texts lie in another.
func loaderCache(paths ...string) string {
	const headerSize, entrySize = 48, 24
	head := binary.LittleEndian.AppendUint32([]byte("glibc-ld.so.cache1.1"), uint32(len(paths)))
	head = append(head, make([]byte, headerSize-len(head))...)
	texts := strings.Join(slices.Sorted(slices.Values(paths)), "\x00") + "\x00"
	for _, path := range paths {
		at := headerSize + entrySize*len(paths) + strings.Index(texts, path)
		head, _ = binary.Append(head, binary.LittleEndian, [entrySize / 4]uint32{2: uint32(at)})
	}
	return string(head) + texts
}

var ownLibrary = library(map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH])

func (f files) with(more files) files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	maps.DeleteFunc(all, func(_, content string) bool { return content == "" })
	return all
}

func (f files) build(t *testing.T) machine {
	root := t.TempDir()
	testbed.Write(t, root, f)
	for name, content := range f {
		file := filepath.Join(root, name)
		err := os.Chmod(file, 0o755)
		if content == aDevice {
			err = errors.Join(os.Remove(file), os.Symlink(os.DevNull, file))
		} else if target, isLink := strings.CutPrefix(content, linkTo); isLink {
			err = errors.Join(os.Remove(file), os.Symlink(target, file))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return machine{root: root}
}

var nvidia = files{
	"dev/nvidiactl": aDevice, "dev/nvidia-uvm": aDevice, "dev/nvidia2": aDevice, "dev/nvidia10": aDevice,
	"usr/lib64/libcuda.so.1":                           ownLibrary,
	"proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: \t\t Big: 80GB\nDevice Minor: \t 10\nGPU Excluded:\t No\n",
	"proc/driver/nvidia/gpus/0000:02:00.0/information": "Model: \t\t Small\nDevice Minor: \t 2\n",
	"proc/driver/nvidia/gpus/0000:03:00.0/information": "Model: \t\t A neighbour's\nDevice Minor: \t 3\n",
}

const nvidiaSpec = `---
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
  - {name: "0", containerEdits: {deviceNodes: [{path: /dev/nvidia10}, {path: /dev/dri/card1}, {path: /dev/dri/renderD128}]}}
  - {name: GPU-1234, containerEdits: {deviceNodes: [{path: /dev/nvidia10}]}}
  - {name: all, containerEdits: {deviceNodes: [{path: /dev/nvidia10}, {path: /dev/nvidia2}]}}
containerEdits:
  deviceNodes: [{path: /dev/nvidiactl}, {path: /dev/nvidia-uvm}, {path: /dev/nvidia-modeset}]
  hooks: [{hookName: createContainer, path: /usr/bin/nvidia-cdi-hook}]
  mounts:
    - {hostPath: /driver/libcuda.so.1, containerPath: /usr/lib64/libcuda.so.1}
    - {hostPath: /driver/32/libnvidia-ml.so.1, containerPath: /usr/lib/libnvidia-ml.so.1}
    - {hostPath: /run/nvidia-persistenced/socket, containerPath: /run/nvidia-persistenced/socket}
`

const migSpec = `{"kind": "nvidia.com/gpu",
 "containerEdits": {"mounts": [{"hostPath": "/usr/lib64/libcuda.so.1", "containerPath": "/usr/lib64/libcuda.so.1"}]}, "devices": [
 {"name": "0:0", "containerEdits": {"deviceNodes": [{"path": "/dev/nvidia2"}, {"path": "/dev/nvidia-caps/nvidia-cap21"}]}},
 {"name": "0:1", "containerEdits": {"deviceNodes": [{"path": "/dev/nvidia2"}, {"path": "/dev/nvidia-caps/nvidia-cap30"}]}}]}`

func TestFind(t *testing.T) {
	const cudaInside = " /.ferry/gpu/lib/libcuda.so.1 /.ferry/gpu/lib/libcuda.so"
	const both, usual = "nvidia2 Small, nvidia10 Big: 80GB", "/dev/nvidiactl /dev/nvidia-uvm /dev/nvidia2" + cudaInside
	const bySpec = "/dev/nvidiactl /dev/nvidia-uvm /dev/nvidia10 /dev/dri/renderD128" + cudaInside
	amd := files{
		"dev/kfd": aDevice, "dev/dri/renderD128": aDevice, "dev/dri/renderD129": aDevice,
		"sys/class/kfd/kfd/topology/nodes/0/properties": "simd_count 0\ndrm_render_minor 0\n",
		"sys/class/kfd/kfd/topology/nodes/1/properties": "simd_count 440\ndrm_render_minor 129\n",
	}
	withSpec := nvidia.with(files{
		"etc/cdi/nvidia.yaml": nvidiaSpec, "dev/dri/renderD128": aDevice,
		"driver/libcuda.so.1": ownLibrary, "driver/32/libnvidia-ml.so.1": library(elf.EM_386),
	})
	updated := nvidia.with(files{
		"sys/module/nvidia/version":           "575.57.08\n",
		"usr/lib64/libnvidia-ml.so.580.95.05": ownLibrary, "usr/lib64/libnvidia-ml.so.1": linkTo + "libnvidia-ml.so.580.95.05",
	})
	divided := nvidia.with(files{"proc/driver/nvidia/capabilities/gpu2/mig/gi1/access": "-"})
	for _, c := range []struct {
		name    string
		machine files
		// shown is what the first card's sandbox is shown.
		cards, shown, notice string
	}{
		{name: "nothing", machine: files{"dev/nvidia0": "a plain file"}},
		{name: "NVIDIA", machine: nvidia, cards: both, shown: usual},
		{
			name: "a library that only the loader's cache knows", cards: both, shown: usual,
			machine: nvidia.with(files{
				"usr/lib64/libcuda.so.1": "", "a/libcuda.so.1": library(elf.EM_386), "b/libcuda.so.1": ownLibrary,
				"etc/ld.so.cache": loaderCache("/a/libcuda.so.1", "/b/libcuda.so.1"),
			}),
		},
		{
			name: "after an update and a boot", machine: updated.with(files{"sys/module/nvidia/version": "580.95.05\n"}), cards: both,
			shown: usual + " /.ferry/gpu/lib/libnvidia-ml.so.1 /.ferry/gpu/lib/libnvidia-ml.so.580.95.05",
		},
		{name: "after an update, and before the boot", machine: updated, notice: "580.95.05, and the kernel has loaded 575.57.08"},
		{name: "no library", machine: nvidia.with(files{"usr/lib64/libcuda.so.1": ""}), notice: "libcuda.so.1 is missing"},
		{name: "after a boot", machine: nvidia.with(files{"dev/nvidia-uvm": ""}), notice: "install nvidia-modprobe"},
		{
			name: "after a boot, with the helper", cards: both, shown: usual,
			machine: nvidia.with(files{
				"dev/nvidia-uvm":          "",
				"usr/bin/nvidia-modprobe": "#!/bin/sh\ntest $1 = -u && ln -s /dev/null \"${0%/usr/*}/dev/nvidia-uvm\"",
			}),
		},
		{
			name: "MIG", machine: divided, cards: "nvidia10 Big: 80GB", shown: strings.Replace(usual, "nvidia2", "nvidia10", 1),
			notice: "/dev/nvidia2 is divided by MIG",
		},
		{
			name: "MIG by CDI", cards: "nvidia-cap21 NVIDIA GPU, nvidia-cap30 NVIDIA GPU",
			shown: "/dev/nvidia2 /dev/nvidia-caps/nvidia-cap21" + cudaInside,
			machine: divided.with(files{
				"var/run/cdi/a.json": migSpec, "dev/nvidia-caps/nvidia-cap21": aDevice, "dev/nvidia-caps/nvidia-cap30": aDevice,
			}),
		},
		{name: "CDI", machine: withSpec, cards: "nvidia10 Big: 80GB", shown: bySpec},
		{
			name: "CDI as Windows saves it", cards: "nvidia10 Big: 80GB", shown: bySpec,
			machine: withSpec.with(files{"etc/cdi/nvidia.yaml": "\ufeff" + strings.ReplaceAll(nvidiaSpec, "\n", "\r\n")}),
		},
		{
			name: "CDI of an earlier driver", machine: withSpec.with(files{"driver/libcuda.so.1": ""}), cards: both, shown: usual,
			notice: "there is no /driver/libcuda.so.1",
		},
		{
			name: "CDI from before CUDA's first use", cards: both, shown: usual, notice: "it lacks /dev/nvidia-uvm",
			machine: withSpec.with(files{"etc/cdi/nvidia.yaml": strings.Replace(nvidiaSpec, "{path: /dev/nvidia-uvm}, ", "", 1)}),
		},
		{
			name: "CDI with a library that also has a name without a version", cards: "nvidia10 Big: 80GB",
			shown: bySpec + " /.ferry/gpu/lib/libnvidia-ml.so.1 /.ferry/gpu/lib/libnvidia-ml.so",
			machine: withSpec.with(files{
				"driver/32/libnvidia-ml.so.1": ownLibrary, "driver/32/libnvidia-ml.so": linkTo + "libnvidia-ml.so.1",
			}),
		},
		{
			name: "CDI from before MIG", cards: "nvidia2 Small", shown: usual, notice: "it has /dev/nvidia10 whole",
			machine: withSpec.with(files{"proc/driver/nvidia/capabilities/gpu10/mig/gi1/access": "-"}),
		},
		{
			name: "CDI that has the driver as a folder", cards: both, shown: usual, notice: "it names no libcuda.so.1",
			machine: withSpec.with(files{"etc/cdi/nvidia.yaml": strings.Replace(nvidiaSpec, "/driver/libcuda.so.1", "/driver", 1)}),
		},
		{
			name: "CDI that is cut short", machine: withSpec.with(files{"etc/cdi/nvidia.yaml": nvidiaSpec[:90]}), cards: both, shown: usual,
			notice: "nvidia.yaml is not used",
		},
		{
			name: "WSL", machine: files{"dev/dxg": aDevice, "usr/lib/wsl/lib/libcuda.so.1": ownLibrary},
			cards: "dxg NVIDIA GPU", shown: "/dev/dxg" + cudaInside,
		},
		{name: "AMD's built-in graphics", machine: amd},
		{
			name: "ROCm", machine: amd.with(files{"opt/rocm/version": "7"}),
			cards: "renderD129 AMD GPU", shown: "/dev/kfd /dev/dri/renderD129",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			found := c.machine.build(t).find()
			var cards, shown []string
			for _, each := range found.cards {
				cards = append(cards, each.name+" "+each.model)
			}
			if len(found.cards) > 0 {
				grant, _ := found.Grant([]string{found.cards[0].name})
				for _, file := range slices.Concat(grant.Devices, grant.Driver) {
					shown = append(shown, file.Target)
				}
			}
			if diff := cmp.Diff([]string{c.cards, c.shown}, []string{strings.Join(cards, ", "), strings.Join(shown, " ")}); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
			if notices := strings.Join(found.notices, "\n"); !strings.Contains(notices, c.notice) || c.notice == "" && notices != "" {
				t.Errorf("the notices are %q, want %q", notices, c.notice)
			}
		})
	}
}

func TestOfSeveralCUDALibrariesTheLoadersFirstCounts(t *testing.T) {
	m := nvidia.with(files{
		"driver/libcuda.so.1": ownLibrary, "cuda/stubs/libcuda.so.1": ownLibrary,
		"etc/ld.so.cache": loaderCache("/driver/libcuda.so.1", "/cuda/stubs/libcuda.so.1"),
	}).build(t)
	if driver := m.find().shared.Driver; !strings.HasSuffix(driver[0].Source, "/driver/libcuda.so.1") {
		t.Errorf("the driver is %v", driver)
	}
}

func TestTheDriverIsOnTheSearchPathOfAPod(t *testing.T) {
	const driver = "/usr/local/nvidia/lib64"
	for given, want := range map[string]string{"": driver, "/compat": "/compat:" + driver, "/a:/b/stubs": "/a:" + driver + ":/b/stubs"} {
		env := InPod("nvidia.com/gpu").Environment([]string{"LD_LIBRARY_PATH=/earlier", "LD_LIBRARY_PATH=" + given})
		if !slices.Contains(env, "LD_LIBRARY_PATH="+want) {
			t.Errorf("with %q, the variables are %q", given, env)
		}
	}
}

// inventoryOf has a card for each file, under names that no other test uses.
func inventoryOf(deviceFiles ...string) (inv Inventory) {
	for _, file := range deviceFiles {
		inv.cards = append(inv.cards, card{name: rand.Text(), file: file})
	}
	return inv
}

func TestOfRunsThatComeAtOnceOneGetsAll(t *testing.T) {
	for _, wanted := range []protocol.GPUCount{3, protocol.AllGPUs} {
		inv := inventoryOf(os.DevNull, os.DevNull, os.DevNull)
		claims := make([]Claim, 16)
		var claiming sync.WaitGroup
		for i := range claims {
			claiming.Go(func() { claims[i], _ = inv.Claim(wanted) })
		}
		claiming.Wait()
		claims = slices.DeleteFunc(claims, func(c Claim) bool { return len(c.Names) == 0 })
		if len(claims) != 1 || len(claims[0].Names) != 3 || inv.Status().Free != 0 {
			t.Fatalf("--gpu %v: the claims are %v", wanted, claims)
		}
		claims[0].Close()
		if free := inv.Status().Free; free != 3 {
			t.Errorf("%d are free afterwards", free)
		}
	}
}

func TestAGPUThatCannotBeOpenedIsNeitherGivenNorWaitedFor(t *testing.T) {
	inv := inventoryOf("/", os.DevNull)
	if _, err := inv.Claim(2); err == nil || errors.Is(err, ErrTaken) {
		t.Errorf("asking for both: %v", err)
	}
	for _, wanted := range []protocol.GPUCount{1, protocol.AllGPUs} {
		claim, err := inv.Claim(wanted)
		if err != nil || !slices.Equal(claim.Names, []string{inv.cards[1].name}) {
			t.Errorf("--gpu %v: %v, %v", wanted, claim.Names, err)
		}
		if _, err := inv.Claim(1); !errors.Is(err, ErrTaken) {
			t.Errorf("beside --gpu %v: %v", wanted, err)
		}
		claim.Close()
	}
}
