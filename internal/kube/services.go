package kube

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A cluster does not tell an image's entrypoint, so ferry's init cannot start it. The kubelet does, and it knows only one order:
// init containers start one by one, and then all the others. So a service that must come before another is an init container.

// A role is the way in which the kubelet runs a service.
type role int

const (
	// alongside starts with the command's container, once.
	alongside role = iota
	// sidecar starts before it, and again whenever it ends.
	sidecar
	// oneShot starts before it, and must end well before the next container starts.
	oneShot
)

// A service is one of a run's, as a container.
type service struct {
	protocol.Service
	container string
	role      role
	// holdsBack says that the next container waits until this one is healthy.
	holdsBack bool
}

// arrange returns the services in the order in which they start.
func arrange(all protocol.Services) (arranged []service) {
	var add func(s protocol.Service, isNeededEarly bool)
	add = func(s protocol.Service, isNeededEarly bool) {
		if slices.ContainsFunc(arranged, func(other service) bool { return other.Name == s.Name }) {
			return
		}
		for _, need := range s.Needs {
			needed := slices.IndexFunc(all.List, func(other protocol.Service) bool { return other.Name == need.Service })
			add(all.List[needed], isNeededEarly)
		}
		next := service{Service: s, container: containerName(s.Name), holdsBack: all.IsAwaited(s.Name, protocol.ServiceHealthy)}
		next.Health = s.Health.Over(protocol.HealthCheck{})
		if all.IsAwaited(s.Name, protocol.ServiceCompleted) {
			next.role = oneShot
			next.Health.Test = nil
		} else if isNeededEarly {
			next.role = sidecar
		}
		arranged = append(arranged, next)
	}
	for _, s := range all.List {
		isAwaited := all.IsAwaited(s.Name, protocol.ServiceHealthy) || all.IsAwaited(s.Name, protocol.ServiceCompleted)
		if isAwaited || s.Restart == protocol.RestartAlways {
			add(s, true)
		}
	}
	for _, s := range all.List {
		add(s, false)
	}
	return arranged
}

// containerName keeps a service's name if a container may have it.
func containerName(service string) string {
	if regexp.MustCompile(`^[a-z0-9-]{0,49}[a-z0-9]$`).MatchString(service) {
		return "service-" + service
	}
	plain := regexp.MustCompile(`[^a-z0-9]`).ReplaceAllString(strings.ToLower(service), "-")
	return fmt.Sprintf("service-%.40s-%.6s", plain, state.Key(service))
}

// servicesVolume has all that the services mount, but for what is in memory.
const servicesVolume = "services"

// CommandHosts is the path in the services' volume of the command's /etc/hosts.
const CommandHosts = "hosts"

// HostsPath returns the path in the services' volume of a service's /etc/hosts.
func HostsPath(s protocol.Service) string { return "hosts-" + state.Key(s.Name) }

// MountPath returns the path in the services' volume of what a service's mount shows.
func MountPath(s protocol.Service, m protocol.ServiceMount) string {
	if m.Kind == protocol.SharedVolume {
		return "shared-" + state.Key(m.Source)
	}
	return "own-" + state.Key(s.Name, m.Target)
}

// serviceParts are what services add to a pod's manifest.
type serviceParts struct {
	initContainers, containers, volumes []object
	uploadMounts, commandMounts         []object
	sysctls                             []object
}

func (c Client) partsOfServices(start *protocol.Start, ranges limitRanges) (parts serviceParts) {
	services := arrange(start.Pod.FurtherContainers().Services)
	if len(services) == 0 {
		return parts
	}
	parts.volumes = []object{{"name": servicesVolume, "emptyDir": object{}}}
	parts.uploadMounts = []object{{"name": servicesVolume, "mountPath": protocol.PodServicesDir}}
	parts.commandMounts = []object{serviceMount(CommandHosts, "/etc/hosts", true)}
	// As under Docker, any user may listen on port 80. The restricted level allows this.
	parts.sysctls = []object{{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}}
	for _, s := range services {
		container := s.manifest(start.Sandbox, ranges)
		container["volumeMounts"] = parts.mountsOf(s.Service)
		container["imagePullPolicy"] = c.PullPolicy
		if s.role == alongside {
			parts.containers = append(parts.containers, compact(container))
		} else {
			parts.initContainers = append(parts.initContainers, compact(container))
		}
	}
	return parts
}

func serviceMount(inVolume, target string, readOnly bool) object {
	return object{"name": servicesVolume, "subPath": inVolume, "mountPath": target, "readOnly": readOnly}
}

// mountsOf returns a service's mounts, and adds the volumes in memory that they need.
func (parts *serviceParts) mountsOf(s protocol.Service) (mounts []object) {
	inMemory := func(target string, medium object) {
		name := fmt.Sprint("memory-", len(parts.volumes))
		parts.volumes = append(parts.volumes, object{"name": name, "emptyDir": medium})
		mounts = append(mounts, object{"name": name, "mountPath": target})
	}
	mounts = append(mounts, serviceMount(HostsPath(s), "/etc/hosts", true))
	if s.SharedMemory > 0 {
		inMemory("/dev/shm", object{"medium": "Memory", "sizeLimit": fmt.Sprint(s.SharedMemory)})
	}
	for _, m := range s.Mounts {
		// The runtime must be able to make the mount point of an inner mount. It writes only to a copy.
		hasInner := slices.ContainsFunc(s.Mounts, func(other protocol.ServiceMount) bool {
			return other.Target != m.Target && paths.Holds(m.Target, other.Target)
		})
		if m.Kind == protocol.MemoryVolume {
			inMemory(m.Target, object{"medium": "Memory"})
		} else {
			mounts = append(mounts, serviceMount(MountPath(s, m), m.Target, m.ReadOnly && !hasInner))
		}
	}
	return mounts
}

// manifest returns the service's container, without its mounts.
func (s service) manifest(box protocol.Sandbox, ranges limitRanges) object {
	// Of the rights that the command's container may have been given, a service gets only those of root.
	rights := commandPrivileges(protocol.Sandbox{User: box.User})
	if s.User != "" {
		rights["runAsUser"], rights["runAsGroup"], _ = ParseUser(s.User) // CheckServices has accepted it
	}
	var env []object
	for _, variable := range literal(s.Env) {
		name, value, _ := strings.Cut(variable, "=")
		env = append(env, object{"name": name, "value": value})
	}
	container := object{
		"name": s.container, "image": s.Image, "command": literal(s.Entrypoint), "args": literal(s.Command), "env": env,
		"workingDir": s.Dir, "securityContext": rights, "resources": s.resources(box, ranges).object(),
		"terminationMessagePolicy": "FallbackToLogsOnError",
	}
	if s.SetsEntrypoint && len(s.Entrypoint) == 0 {
		// To the cluster, an empty command means the image's entrypoint.
		container["command"] = container["args"]
		delete(container, "args")
	}
	if s.role == sidecar {
		container["restartPolicy"] = "Always"
	}
	if args := s.Health.Args(); args != nil {
		// It is home that gives up on a service, so the kubelet never does.
		probe := object{
			"exec": object{"command": literal(args)}, "periodSeconds": 1, "failureThreshold": math.MaxInt16,
			"timeoutSeconds": int(math.Ceil(s.Health.Timeout.Seconds())),
		}
		// A startup probe ends once it has passed, but a sidecar's holds back the containers that follow.
		kind := "startupProbe"
		if s.role == sidecar && !s.holdsBack {
			kind = "readinessProbe"
			probe["periodSeconds"] = 3
		}
		container[kind] = probe
	}
	return container
}

// literal keeps the cluster from filling in $(NAME).
func literal(texts []string) (escaped []string) {
	for _, text := range texts {
		escaped = append(escaped, strings.ReplaceAll(text, "$", "$$"))
	}
	return escaped
}

// resources asks for as little as the node's container does. Each limit is the lower of the run's and the service's own.
func (s service) resources(box protocol.Sandbox, ranges limitRanges) resources {
	r := nodeResources(protocol.Sandbox{}, nil)
	own := amounts{cpu: s.CPUs, memory: float64(s.Memory)}
	for name, ofRun := range (amounts{cpu: box.CPUs, memory: float64(box.Memory), disk: float64(box.Disk)}) {
		if limit := min(cmp.Or(ofRun, own[name]), cmp.Or(own[name], ofRun)); limit > 0 {
			r.limits[name] = limit
			r.requests[name] = min(r.requests[name], limit)
		}
		ranges.fit(r, name)
	}
	return r
}
