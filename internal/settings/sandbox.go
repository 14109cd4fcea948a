package settings

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/backend"
)

// Sandbox holds the options that say what contains the command.
type Sandbox struct {
	Kind             string
	Image            string
	Build, BaseImage string
	Devcontainer     *bool
	Entrypoint       *bool
	AllowSudo        *bool
	CapAdd           []string
	Docker           *bool
	Services         []string
	Memory           int64
	CPUs             float64
	Pids             int
	GPU              string
	User, Workdir    string
	Runtime          string
	Disk             int64
}

var sandboxOptions = []Option{
	{
		Name: "sandbox", Usage: "use this `KIND` of sandbox: " + sandboxKinds(),
		InPlaceValues: []string{protocol.Auto, protocol.NoSandbox},
		field: single[string]{
			at:    func(v *Values) *string { return &v.Sandbox.Kind },
			parse: verbatim, parseKey: checking(CheckSandboxKind), check: CheckSandboxKind, normal: unsetIf(protocol.Auto),
		},
	},
	{
		Name: "image", Usage: "run in a container of `IMAGE`, which is pulled if it is missing",
		field: checkedText(func(v *Values) *string { return &v.Sandbox.Image }, CheckImage),
	},
	{
		Name: "entrypoint", Usage: "start the image's entrypoint as a service beside the command",
		Project: OnlyOff,
		field:   toggle(func(v *Values) **bool { return &v.Sandbox.Entrypoint }),
	},
	{
		Name: "allow-sudo", Usage: "let the command become root in its container",
		Project: OnlyOff,
		field:   toggle(func(v *Values) **bool { return &v.Sandbox.AllowSudo }),
	},
	{
		Name: "cap-add", Usage: "give the command in a container the capability `CAP`, such as NET_RAW",
		field: texts{
			at:       func(v *Values) *[]string { return &v.Sandbox.CapAdd },
			checkKey: checkCapability, check: checkCapability, normal: canonicalCapabilities,
		},
	},
	{
		Name: "docker", Usage: "give the command a rootless Docker engine of its own",
		Project: OnlyOff,
		field:   toggle(func(v *Values) **bool { return &v.Sandbox.Docker }),
	},
	{
		Name: "services", Usage: "start the services of the compose `FILE` beside the command",
		Note:  "Each file is laid over those before it. In a config, a relative path starts at the checkout's root.",
		field: texts{at: func(v *Values) *[]string { return &v.Sandbox.Services }, normal: inGivenOrder},
	},
	{
		Name: "memory", Usage: "limit the sandbox to `SIZE` of memory, such as 2GiB",
		Note:    "The least is 16MiB.",
		Project: OnlyLower,
		field:   limit(func(v *Values) *int64 { return &v.Sandbox.Memory }, `a size such as "2GiB"`, ParseMemory, minMemory),
	},
	{
		Name: "cpus", Usage: "limit the sandbox to the time of `N` processors",
		Note:    "The range is from 0.01 to 8192.",
		Project: OnlyLower,
		field:   limit(func(v *Values) *float64 { return &v.Sandbox.CPUs }, "a number such as 1.5", ParseCPUs, minCPUs),
	},
	{
		Name: "pids", Usage: "limit the sandbox to `N` processes and threads",
		Note:    "The range is from 16 to 4194304.",
		Project: OnlyLower,
		field:   limit(func(v *Values) *int { return &v.Sandbox.Pids }, "a whole number", ParsePids, minPids),
	},
}

func checkCapability(text string) error {
	_, err := ParseCapability(text)
	return err
}

// CheckImage refuses what an engine could take for an option or a path. The rest is for the engine to judge.
func CheckImage(image string) error {
	isForeign := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@[]", r)
	}
	// An engine puts the name in a URL, where a part such as ".." would lead elsewhere.
	isPath := func(part string) bool { return part == "" || strings.ContainsAny(part[:1], "-._:@") }
	isOdd := image != "" && slices.ContainsFunc(strings.Split(image, "/"), isPath)
	if isOdd || strings.ContainsFunc(image, isForeign) || len(image) > 512 {
		return fault.New(fault.Usage, "%.100q is no name of an image", image).
			WithHint("write [REGISTRY/]NAME[:TAG][@DIGEST], or an image's id; --build takes a Dockerfile")
	}
	return nil
}

// CheckSandboxKind passes "", which is auto.
func CheckSandboxKind(kind string) error {
	if kind != "" && !slices.Contains(backend.Names(), kind) {
		return fault.New(fault.Usage, "%q is no kind of sandbox", kind).WithHint("give %s", sandboxKinds())
	}
	return nil
}

// sandboxKinds lists the values of --sandbox in words.
func sandboxKinds() string {
	names := backend.Names()
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

// ParseCapability takes a name in either case, with or without CAP_, and
// returns it as protocol.Capabilities has it.
func ParseCapability(text string) (string, error) {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "CAP_")
	if !slices.Contains(protocol.Capabilities, name) {
		return "", fault.New(fault.Usage, "%q is no capability", text).
			WithHint("name each one that is needed, such as NET_RAW; `man capabilities` lists them")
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
		return 0, fault.New(fault.Usage, "%q is no number of processors", text).
			WithHint("give one from %v to %v, such as 1.5", minCPUs, maxCPUs)
	}
	return cpus, nil
}

// ParsePids reads a limit on processes and threads.
func ParsePids(text string) (int, error) {
	pids, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || pids < minPids || pids > maxPids {
		return 0, fault.New(fault.Usage, "%q is no limit on processes", text).
			WithHint("give a whole number from %d to %d", minPids, maxPids)
	}
	return pids, nil
}
