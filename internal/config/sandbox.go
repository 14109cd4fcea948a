package config

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// Sandbox holds the defaults for the flags of its subject. Zero means unset.
type Sandbox struct {
	Kind, Image           string
	Entrypoint, AllowSudo *bool
	CapAdd                []string
	Memory                int64
	CPUs                  float64
	Pids                  int
}

// keys are those of [run]. origin is the file that is being read.
func (x *Sandbox) keys(string) []key {
	return []key{
		{name: "sandbox", set: setChecked(&x.Kind, CheckSandboxKind)},
		{name: "image", set: setChecked(&x.Image, CheckImage)},
		{name: "entrypoint", set: setSwitch(&x.Entrypoint)},
		{name: "allow_sudo", set: setSwitch(&x.AllowSudo)},
		{name: "cap_add", set: addList(&x.CapAdd, func(name string) error {
			_, err := ParseCapability(name)
			return err
		})},
		{name: "memory", set: setQuantity(&x.Memory, `a size such as "2GiB"`, ParseMemory)},
		{name: "cpus", set: setQuantity(&x.CPUs, "a number such as 1.5", ParseCPUs)},
		{name: "pids", set: setQuantity(&x.Pids, "a whole number", ParsePids)},
	}
}

func setQuantity[T any](to *T, want string, parse func(string) (T, error)) func(any) error {
	return func(value any) error {
		if fraction, ok := value.(float64); ok {
			value = strconv.FormatFloat(fraction, 'f', -1, 64)
		}
		text, err := asQuantity(value, want)
		if err == nil {
			*to, err = parse(text)
		}
		return err
	}
}

// narrowed takes the user's settings and the same with a project's laid over.
// It returns the latter without what widens rights, and notes that in w.
func (x Sandbox) narrowed(merged Sandbox, w *widenings) Sandbox {
	w.text("sandbox", x.Kind, merged.Kind)
	w.text("image", x.Image, merged.Image)
	turnedOn := func(key string, user, merged *bool) *bool {
		if merged != nil && *merged && (user == nil || !*user) {
			w.note(key, "true")
			return user
		}
		return merged
	}
	x.Entrypoint = turnedOn("entrypoint", x.Entrypoint, merged.Entrypoint)
	x.AllowSudo = turnedOn("allow_sudo", x.AllowSudo, merged.AllowSudo)
	w.list("cap_add", x.CapAdd, merged.CapAdd)
	x.Memory = lowered(w, "memory", x.Memory, merged.Memory, 0)
	x.CPUs = lowered(w, "cpus", x.CPUs, merged.CPUs, 0)
	x.Pids = lowered(w, "pids", x.Pids, merged.Pids, 0)
	return x
}

// CheckSandboxKind passes "", which is auto.
func CheckSandboxKind(kind string) error {
	if !slices.Contains([]string{"", protocol.Auto, protocol.Namespaces, protocol.Docker, protocol.Podman, protocol.NoSandbox}, kind) {
		return fault.New(fault.Usage, "%q is no kind of sandbox", kind).WithHint("give auto, ns, docker, podman or none")
	}
	return nil
}

// CheckImage refuses what an engine could take for an option. The rest is for it to judge.
func CheckImage(image string) error {
	if image != "" && (!isName(image, "-_./:@[]") || len(image) > 512) {
		return fault.New(fault.Usage, "%.100q is no name of an image", image).WithHint("write [REGISTRY/]NAME[:TAG][@DIGEST], or an image's id")
	}
	return nil
}

// ParseCapability takes a name in either case, with or without CAP_, and
// returns it as protocol.Capabilities has it.
func ParseCapability(text string) (string, error) {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "CAP_")
	if !slices.Contains(protocol.Capabilities, name) {
		return "", fault.New(fault.Usage, "%q is no capability", text).WithHint("name each one that is needed, such as NET_RAW; `man capabilities` lists them")
	}
	return name, nil
}

// The least limits leave room for ferry's init beside a small command. The
// greatest are the kernel's.
const (
	minMemory        = 16 << 20
	minCPUs, maxCPUs = 0.01, 8192
	minPids, maxPids = 16, 1 << 22
)

// ParseMemory reads a limit on memory.
func ParseMemory(text string) (int64, error) {
	size, err := ParseSize(text)
	if err == nil && size < minMemory {
		err = fault.New(fault.Usage, "%q is too little memory to start a command", text).WithHint("give 16MiB or more")
	}
	return size, err
}

// ParseCPUs reads a limit on processors.
func ParseCPUs(text string) (float64, error) {
	cpus, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(cpus) || cpus < minCPUs || cpus > maxCPUs {
		return 0, fault.New(fault.Usage, "%q is no number of processors", text).WithHint("give one from %v to %v, such as 1.5", minCPUs, maxCPUs)
	}
	return cpus, nil
}

// ParsePids reads a limit on processes and threads.
func ParsePids(text string) (int, error) {
	pids, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || pids < minPids || pids > maxPids {
		return 0, fault.New(fault.Usage, "%q is no limit on processes", text).WithHint("give a whole number from %d to %d", minPids, maxPids)
	}
	return pids, nil
}

// Engine is a Docker or Podman that cannot see this machine's folders, so the
// node runs in a container of it.
type Engine struct {
	Kind string
	// Env has the variables that led to it.
	Env []string
}
