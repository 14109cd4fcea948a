package protocol

import (
	"cmp"
	"slices"
	"time"
)

// Services are the containers that run beside a sandbox.
type Services struct {
	List []Service
	// CommandNames are those by which the services reach the sandbox's loopback.
	CommandNames []string
}

// IsAwaited reports whether one of the services waits for the named one to meet a condition.
func (all Services) IsAwaited(name string, condition Condition) bool {
	return slices.ContainsFunc(all.List, func(s Service) bool {
		return slices.ContainsFunc(s.Needs, func(need Dependency) bool { return need.Service == name && need.Condition == condition })
	})
}

// A Service is one of a compose file's, with only what a node may do for it.
type Service struct {
	Name, Image string
	// Names are those by which others reach it. One that has none has no network either.
	Names    []string
	Hostname string
	// Hosts are further lines of its /etc/hosts, as NAME:ADDRESS.
	Hosts []string

	// User, Dir, Entrypoint and Command override the image's. The last two may be set and empty.
	User, Dir                   string
	Entrypoint, Command         []string
	SetsEntrypoint, SetsCommand bool
	Env                         []string

	Ports []ServicePort
	// SharesLoopback puts the ports in Exposed, and those that the image exposes, on the sandbox's loopback too.
	SharesLoopback bool
	Exposed        []uint16

	Mounts  []ServiceMount
	Health  HealthCheck
	Needs   []Dependency
	Restart Restart
	// Limits that are zero do not apply.
	Memory, SharedMemory int64
	CPUs                 float64
	Pids                 int
}

// A ServicePort leads from Published, on the sandbox's loopback, to the service's Target.
type ServicePort struct{ Published, Target uint16 }

// A MountKind says what a ServiceMount shows.
type MountKind int

// The kinds of mount.
const (
	// PrivateVolume is writable, and starts with what the image has there.
	PrivateVolume MountKind = iota
	// SharedVolume is such a volume that several mounts show. Source is its name.
	SharedVolume
	// MemoryVolume is a tmpfs.
	MemoryVolume
	// WorkspacePath shows Source, a path below WorkspaceDir with no symlink in it. It is always read-only.
	WorkspacePath
	// GivenFile is a read-only file with that Content.
	GivenFile
)

// A ServiceMount is something that a service sees at Target.
type ServiceMount struct {
	Kind           MountKind
	Source, Target string
	ReadOnly       bool
	Content        []byte
	Executable     bool
}

// A HealthCheck is written as in an image's config. What is zero is left to the image, and then to Docker's defaults.
type HealthCheck struct {
	// Test starts with CMD, CMD-SHELL or NONE.
	Test                           []string
	Interval, Timeout, StartPeriod time.Duration
	Retries                        int
}

// Over fills in what is zero from an image's check, and then from Docker's defaults.
func (h HealthCheck) Over(image HealthCheck) HealthCheck {
	if len(h.Test) == 0 {
		h.Test = image.Test
	}
	return HealthCheck{
		Test: h.Test, StartPeriod: cmp.Or(h.StartPeriod, image.StartPeriod), Retries: cmp.Or(h.Retries, image.Retries, 3),
		Interval: cmp.Or(h.Interval, image.Interval, 30*time.Second), Timeout: cmp.Or(h.Timeout, image.Timeout, 30*time.Second),
	}
}

// Args returns the command that checks, or nil if there is none.
func (h HealthCheck) Args() []string {
	switch {
	case len(h.Test) < 2:
		return nil
	case h.Test[0] == "CMD-SHELL":
		return append([]string{"/bin/sh", "-c"}, h.Test[1:]...)
	}
	return h.Test[1:]
}

// Allowed is how long an engine would give a service to pass the check.
func (h HealthCheck) Allowed() time.Duration {
	return h.StartPeriod + time.Duration(h.Retries)*h.Interval
}

// A Condition is what one service waits for in another.
type Condition string

// The conditions, in the words of a compose file.
const (
	ServiceStarted   Condition = "service_started"
	ServiceHealthy   Condition = "service_healthy"
	ServiceCompleted Condition = "service_completed_successfully"
)

// A Dependency holds a service back until another meets the Condition or, if it is Optional, never will.
type Dependency struct {
	Service   string
	Condition Condition
	Optional  bool
}

// Restart says when a service that has ended starts again.
type Restart int

// The policies.
const (
	RestartNever Restart = iota
	RestartOnFailure
	RestartAlways
)

// ServiceCapabilities are what root has in a service: enough to set up its files, and to become another user.
var ServiceCapabilities = []string{
	"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}

// ServiceLogs is the folder in ShownDir that has each service's output, as NAME.log.
const ServiceLogs = "services"
