//go:build linux

package gpu

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// An Inventory is the GPUs that a node can give. They are of one maker, since a command is written for one.
type Inventory struct {
	cards []card
	// shared is what any of the cards needs.
	shared  Grant
	notices []string
}

// A card is one GPU, or one part of a GPU that its owner has divided.
type card struct {
	// name is that of its own device file. It is the same for every user of the node, with or without CDI.
	name, model string
	// file is that device file on the node.
	file  string
	grant Grant
}

// Find looks at this machine.
func Find() Inventory { return machine{root: "/"}.find() }

// A machine is a node's file tree, and what is amiss in it.
type machine struct {
	root    string
	notices []string
}

func (m machine) find() Inventory {
	m.makeNVIDIADevices()
	var found Inventory
	for _, look := range []func() Inventory{
		func() Inventory { return m.findByCDI("nvidia.com/gpu") }, m.findNVIDIA, m.findWSL,
		func() Inventory { return m.findByCDI("amd.com/gpu") }, m.findAMD,
	} {
		if found = look(); len(found.cards) > 0 {
			break
		}
	}
	// The shorter name has the lower number.
	slices.SortFunc(found.cards, func(a, b card) int { return cmp.Or(len(a.name)-len(b.name), strings.Compare(a.name, b.name)) })
	found.notices = m.notices
	return found
}

func (m *machine) note(format string, args ...any) {
	m.notices = append(m.notices, fmt.Sprintf(format, args...))
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

func (m *machine) glob(pattern string) []string {
	matches, _ := filepath.Glob(m.path(pattern)) // the patterns are fixed, and well formed
	return matches
}

// devices grants those of the device files that exist, each at its own path.
func (m *machine) devices(names ...string) (grant Grant) {
	for _, name := range names {
		if one, ok := device(File{m.path(name), name}); ok {
			grant = grant.with(one)
		}
	}
	return grant
}

// device reports false if the file's source is no character device.
func device(file File) (Grant, bool) {
	info, err := os.Stat(file.Source)
	if err != nil || info.Mode()&fs.ModeCharDevice == 0 {
		return Grant{}, false
	}
	grant := Grant{Devices: []File{file}}
	const ofGroup, ofOthers = 0o060, 0o006
	if group := info.Sys().(*syscall.Stat_t).Gid; group != 0 && info.Mode()&ofGroup == ofGroup && info.Mode()&ofOthers != ofOthers {
		grant.Groups = []int{int(group)}
	}
	return grant, true
}

// addCard adds the GPU whose own device file has that path, if the file exists.
func (m *machine) addCard(cards []card, name, model string) []card {
	grant := m.devices(name)
	if len(grant.Devices) == 0 {
		return cards
	}
	return append(cards, card{name: filepath.Base(name), model: model, file: m.path(name), grant: grant})
}

// readFields reads a file of the kernel's that has a name, the separator and a value on each line.
func readFields(file, separator string) map[string]string {
	text, _ := os.ReadFile(file) // a missing file has no fields
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, separator)
		fields[name] = strings.TrimSpace(value)
	}
	return fields
}

// findAMD counts a GPU only where ROCm is installed. Many processors have AMD's graphics built in, which no command is meant for.
func (m *machine) findAMD() Inventory {
	found := Inventory{shared: m.devices("/dev/kfd")}
	if len(found.shared.Devices) == 0 || len(m.glob("/opt/rocm*"))+len(m.glob("/usr/bin/rocminfo")) == 0 {
		return Inventory{}
	}
	for _, file := range m.glob("/sys/class/kfd/kfd/topology/nodes/*/properties") {
		// The processors are listed too, with no vector units.
		if fields := readFields(file, " "); fields["simd_count"] != "0" {
			found.cards = m.addCard(found.cards, "/dev/dri/renderD"+fields["drm_render_minor"], amdModel)
		}
	}
	return found
}

const amdModel = "AMD GPU"
