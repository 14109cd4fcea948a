package protocol

import "slices"

// The kinds of sandbox that a user can name.
const (
	Auto       = "auto"
	Namespaces = "ns"
	Docker     = "docker"
	Podman     = "podman"
	NoSandbox  = "none"
)

// Sandbox says what is to contain a command.
type Sandbox struct {
	// An empty Kind is Auto.
	Kind, Image string
	// Entrypoint starts the image's entrypoint as a service.
	Entrypoint bool
	// AllowSudo, Direct and CapAdd loosen containment. CapAdd has names from Capabilities.
	AllowSudo, Direct bool
	CapAdd            []string
	// Docker gives the command an engine of its own, which loosens containment too.
	Docker bool
	// Services are the paths of the compose files in the checkout. The Trip has what they say.
	Services []string
	// OwnService, if set, is the service whose place the sandbox takes. The engine must have the ServiceImages of the others.
	OwnService    string
	ServiceImages []string
	// IdleServices start only if another depends on them.
	IdleServices []string
	// Limits that are zero do not apply.
	Memory int64
	CPUs   float64
	Pids   int
	// GPUs are the run's alone.
	GPUs GPUCount
	// User is USER[:GROUP] in the place of the image's. Workdir, if set, is where commands start.
	User, Workdir string
	// Runtime is the engine's, or the pod's runtime class. Disk is the room that a pod asks for.
	Runtime string
	Disk    int64

	// HasRecipe says that home can have the image built again. IsDevcontainer says that a devcontainer.json has chosen it.
	HasRecipe, IsDevcontainer bool
	// ImageEnv is laid over the image's variables, and may refer to them as a devcontainer.json does.
	ImageEnv []string
	// Program, if set, must be on the image's PATH.
	Program string
	// Mounts repeats the Layout's for a container, whose user may depend on them.
	Mounts []Mount
	// Beside is set for a node that runs in a container of the engine itself.
	Beside *Beside
}

// Loosened names the flags in s that loosen containment.
func (s Sandbox) Loosened() (flags []string) {
	if s.Kind == NoSandbox {
		return []string{"--sandbox none"}
	}
	for _, capability := range s.CapAdd {
		flags = append(flags, "--cap-add "+capability)
	}
	if IsRoot(s.User) {
		flags = append(flags, RootFlag)
	}
	if s.AllowSudo {
		flags = append(flags, "--allow-sudo")
	}
	if s.Docker {
		flags = append(flags, "--docker")
	}
	if s.Direct {
		flags = append(flags, "--net direct")
	}
	if s.GPUs != 0 {
		flags = append(flags, "--gpu")
	}
	return flags
}

// CPUPeriod is the time, in microseconds, over which a limit on processors holds.
const CPUPeriod = 100_000

// CPUQuota is the processor time that s allows in each CPUPeriod.
func (s Sandbox) CPUQuota() int { return int(s.CPUs*CPUPeriod + 0.5) }

// Beside is what home has found out for a node that cannot call the engine.
type Beside struct {
	Image Image
	// UID and GID are the user's at home.
	UID, GID int
	// Courier names the socket that takes the order for the container home.
	Courier string
}

// ServiceCourier names the socket that takes the order for the services' containers home.
func (b *Beside) ServiceCourier() string { return b.Courier + "-services" }

// Image is what ferry needs to know of a container image.
type Image struct {
	ID  string
	Env []string
	// Service is its entrypoint and command, which start in Dir.
	Service []string
	Dir     string
	// User is the image's own, or the one that Sandbox.User names. ServesAsRoot says that the image's own is root.
	User         Account
	ServesAsRoot bool
	// Volumes are the folders that the image has an engine mount.
	Volumes []string
	// Asked names the settings for a dev container that its label has.
	Asked []string
}

// Account is an image's user. Name and Home are empty if it is only a number.
type Account struct {
	UID, GID   int
	Groups     []int
	Name, Home string
}

// SandboxInfo says what contains a command.
type SandboxInfo struct {
	Kind, Image string
	// Advisory says that nothing keeps the command from going around the proxy.
	Advisory bool
	// Sealed says that the proxy has no network either, so that no host can be allowed later.
	Sealed bool
	// HasUsers says that a job may name its user.
	HasUsers bool
	// HasGPUs says that it has those that were asked for.
	HasGPUs bool
	// Loosened names the flags by which the user loosened containment.
	Loosened []string
}

// Capabilities are Linux's, in the order of their numbers.
var Capabilities = []string{
	"CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP", "LINUX_IMMUTABLE",
	"NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "IPC_OWNER", "SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT",
	"SYS_PTRACE", "SYS_PACCT", "SYS_ADMIN", "SYS_BOOT", "SYS_NICE", "SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD", "LEASE",
	"AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP", "MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG", "WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ",
	"PERFMON", "BPF", "CHECKPOINT_RESTORE",
}

// CapabilityNumbers returns those of CapAdd.
func (s Sandbox) CapabilityNumbers() (numbers []uintptr) {
	for number, name := range Capabilities {
		if slices.Contains(s.CapAdd, name) {
			numbers = append(numbers, uintptr(number))
		}
	}
	return numbers
}
