//go:build linux

package gpu

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// cdiDirs hold the specs of the Container Device Interface. The generated ones come first, as that standard says.
var cdiDirs = []string{"/var/run/cdi", "/etc/cdi"}

// A cdiSpec is what ferry reads of one. It may be written in YAML or in JSON.
type cdiSpec struct {
	Kind    string `yaml:"kind"`
	Devices []struct {
		Name  string   `yaml:"name"`
		Edits cdiEdits `yaml:"containerEdits"`
	} `yaml:"devices"`
	Edits cdiEdits `yaml:"containerEdits"`
}

// cdiEdits leaves out the hooks. They make links and fill the loader's cache, which Grant.Driver makes needless.
type cdiEdits struct {
	Env   []string `yaml:"env"`
	Nodes []struct {
		Path     string `yaml:"path"`
		HostPath string `yaml:"hostPath"`
	} `yaml:"deviceNodes"`
	Mounts []struct {
		HostPath      string `yaml:"hostPath"`
		ContainerPath string `yaml:"containerPath"`
	} `yaml:"mounts"`
}

// findByCDI takes the first spec of that kind which still fits the machine. An update of the driver outdates a spec.
func (m *machine) findByCDI(kind string) Inventory {
	for _, dir := range cdiDirs {
		for _, file := range slices.Concat(m.glob(dir+"/*.yaml"), m.glob(dir+"/*.json")) {
			found, err := m.readSpec(file, kind)
			if err != nil {
				m.note("the CDI spec %s is not used: %v; generate it again", file, err)
			} else if len(found.cards) > 0 {
				return found
			}
		}
	}
	return Inventory{}
}

// readSpec finds nothing in a spec of another kind.
func (m *machine) readSpec(file, kind string) (found Inventory, err error) {
	text, _ := os.ReadFile(file) // one that is closed to this user is not meant for it
	if vendor, _, _ := strings.Cut(kind, "/"); !strings.Contains(string(text), vendor) {
		return found, nil
	}
	var spec cdiSpec
	if err := yaml.Unmarshal(text, &spec); err != nil || spec.Kind != kind {
		return found, err
	}
	if found.shared, err = m.grantOf(spec.Edits); err != nil {
		return found, err
	}
	if lacksUnifiedMemory(found.shared) {
		return found, fmt.Errorf("it lacks %s, which CUDA needs", unifiedMemory)
	}
	described := m.describeNVIDIA()
	usualModel := nvidiaModel
	if strings.HasPrefix(kind, "amd.") {
		usualModel = amdModel
	} else if !hasCUDA(found.shared.Driver) {
		return found, fmt.Errorf("it names no %s", cuda)
	} else if err := m.checkVersion(found.shared.Driver); err != nil {
		return found, err
	}
	for _, each := range spec.Devices {
		if each.Name == "all" && len(spec.Devices) > 1 {
			continue
		}
		grant, err := m.grantOf(each.Edits)
		if err != nil {
			return found, err
		}
		own := ownDevice(grant.Devices)
		name := filepath.Base(own)
		if m.isDivided(name) {
			return found, fmt.Errorf("it has /dev/%s whole, which MIG has since divided", name)
		}
		// A spec lists each GPU under its index, and again under its UUID.
		if own != "" && !slices.ContainsFunc(found.cards, func(c card) bool { return c.name == name }) {
			model := cmp.Or(described[name]["Model"], usualModel)
			found.cards = append(found.cards, card{name: name, model: model, file: own, grant: grant})
		}
	}
	return found, nil
}

// lacksUnifiedMemory is true of a spec that was generated before CUDA's first use. NVIDIA's boards have /dev/nvmap instead.
func lacksUnifiedMemory(grant Grant) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(grant.Devices, func(f File) bool { return f.Target == name })
	}
	return has(control) && !has(unifiedMemory) && !has("/dev/nvmap")
}

// ownDevice returns the node's path of the device file that tells one GPU from the others, or "" if there is none.
func ownDevice(devices []File) string {
	// The parts of a divided GPU share its file and differ in their last capability. Elsewhere one file stands for the only GPU.
	for _, pattern := range []string{partPattern, wholePattern, "renderD*", "*"} {
		for _, file := range slices.Backward(devices) {
			if isNamed(file.Source, pattern) {
				return file.Source
			}
		}
	}
	return ""
}

// grantOf fails if a file is missing. It leaves out what leads to the node's daemons, which is sockets and the folders that hold
// them, and the devices that control its displays.
func (m *machine) grantOf(edits cdiEdits) (Grant, error) {
	grant := Grant{Env: edits.Env}
	for _, node := range edits.Nodes {
		target := path.Clean(node.Path)
		if target == "/dev/nvidia-modeset" || strings.HasPrefix(target, "/dev/dri/card") {
			continue
		}
		source := cmp.Or(node.HostPath, node.Path)
		one, ok := device(File{m.path(source), target})
		if !ok || !strings.HasPrefix(target, "/dev/") {
			return grant, fmt.Errorf("there is no device %s", source)
		}
		grant = grant.with(one)
	}
	for _, mount := range edits.Mounts {
		source, target := m.path(mount.HostPath), path.Join("/", mount.ContainerPath)
		if isForDaemon(target) {
			continue
		}
		info, err := os.Stat(source)
		if err != nil {
			return grant, fmt.Errorf("there is no %s", mount.HostPath)
		} else if !info.Mode().IsRegular() {
			continue
		}
		grant.System = addFile(grant.System, source, target)
		if name := loaderName(source); name != "" {
			grant.Driver = addLibrary(grant.Driver, source, name)
		} else if path.Base(target) == "nvidia-smi" {
			grant.Driver = addFile(grant.Driver, source, ProgramDir+"/nvidia-smi")
		}
	}
	return grant, nil
}

// isForDaemon reports whether a spec's mount is one that is there only while a daemon of the driver's runs.
func isForDaemon(target string) bool {
	return path.Base(target) == "socket" || target == "/tmp/nvidia-mps"
}
