package kube

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// CheckServices refuses the services that a pod cannot have as their files describe them.
func CheckServices(start *protocol.Start) error {
	all := start.Pod.FurtherContainers()
	for _, s := range all.List {
		if what, remedy := lackedInPod(s, all, start.Sandbox); what != "" {
			return fault.New(fault.Uncontained, "the service %s cannot have %s in a pod", s.Name, what).
				WithHint("%s, or use a node that has Docker or Podman", remedy)
		}
	}
	return checkPorts(all.Services)
}

// lackedInPod returns "" if a pod can give s all that it asks for.
func lackedInPod(s protocol.Service, all protocol.PodServices, box protocol.Sandbox) (what, remedy string) {
	uid, _, noNumber := ParseUser(s.User)
	switch variable := secretInManifest(s, all.Secrets); {
	case variable != "":
		return "the value of " + variable, "it looks like a secret, and all who may read the pod would see it; " +
			"pass a plain word in its place, or give it to the service by the file's `secrets`"
	case slices.Contains(all.Built, s.Image):
		return "build", "push its image to a registry and name that in a second file, with `build: !reset`"
	case len(s.Names) == 0:
		return "network_mode none", "take that out"
	case s.User != "" && noNumber != nil:
		return fmt.Sprintf("the user %q", s.User), "give the user's number, since a cluster does not tell an image's users"
	case s.User != "" && uid == 0 && !protocol.IsRoot(box.User):
		return "the user root", "take that out, or make the whole pod root's with --user root"
	case len(s.Command)+len(s.Entrypoint) == 0 && (s.SetsCommand || s.SetsEntrypoint):
		return "an empty command or entrypoint", "write out its whole entrypoint"
	case all.IsAwaited(s.Name, protocol.ServiceHealthy) && len(s.Health.Test) == 0:
		return "its image's health check, which another waits for,", "write out its healthcheck in the file"
	}
	return "", ""
}

// secretInManifest returns the name of a variable whose secret the service's container would have written in it, or "".
func secretInManifest(s protocol.Service, secrets []protocol.PassedSecret) string {
	written := slices.Concat(s.Env, s.Entrypoint, s.Command, s.Health.Test, []string{s.Image, s.Dir})
	for _, secret := range secrets {
		if slices.ContainsFunc(written, func(text string) bool { return strings.Contains(text, secret.Text) }) {
			return secret.Variable
		}
	}
	return ""
}

// checkPorts refuses two services that would listen on the same port of the pod's one network.
func checkPorts(all protocol.Services) error {
	const hint = "have one listen on another port and name that in `ports` or `expose`, or use a node that has Docker or Podman"
	// leadsTo says, for each port that is taken, which service's port answers there.
	type servicePort struct {
		service string
		port    uint16
	}
	leadsTo := map[uint16]servicePort{}
	for i, s := range all.List {
		for _, port := range portsOf(s) {
			wanted := servicePort{s.Name, port.Target}
			if other, isTaken := leadsTo[port.Published]; isTaken && other != wanted {
				const text = "the services %s and %s both need port %d, and a pod has only one network"
				return fault.New(fault.Uncontained, text, other.service, s.Name, port.Published).WithHint(hint)
			}
			leadsTo[port.Published] = wanted
		}
		for _, other := range all.List[:i] {
			oneEnds := all.IsAwaited(s.Name, protocol.ServiceCompleted) || all.IsAwaited(other.Name, protocol.ServiceCompleted)
			if isTwin(s, other) && !oneEnds {
				const text = "the services %s and %s run the same program, and so would need the same port of a pod's one network"
				return fault.New(fault.Uncontained, text, other.Name, s.Name).WithHint(hint)
			}
		}
	}
	return nil
}

// portsOf lists the ports that a service is known to take. One that it listens on is published as itself.
func portsOf(s protocol.Service) []protocol.ServicePort {
	ports := slices.Clone(s.Ports)
	listened := slices.Clone(s.Exposed)
	for _, port := range s.Ports {
		listened = append(listened, port.Target)
	}
	for _, port := range listened {
		ports = append(ports, protocol.ServicePort{Published: port, Target: port})
	}
	return ports
}

// isTwin reports whether two services are the same server, with no ports written down that tell them apart.
// The health check of the one that loses the port would pass on the other's answer.
func isTwin(a, b protocol.Service) bool {
	isSame := a.Image == b.Image && slices.Equal(a.Entrypoint, b.Entrypoint) && slices.Equal(a.Command, b.Command)
	return isSame && (len(portsOf(a)) == 0 || len(portsOf(b)) == 0)
}

// ServiceNotices say, a line each, where the services of a pod differ from what their files ask for.
func ServiceNotices(start *protocol.Start) (lines []string) {
	for _, s := range arrange(start.Pod.FurtherContainers().Services) {
		if s.Restart != protocol.RestartNever && s.role != sidecar {
			lines = append(lines, fmt.Sprintf("in a pod, the service %s does not start again if it fails", s.Name))
		}
		// One that has to become healthy is a server, and so is not meant to end.
		if s.Restart != protocol.RestartAlways && s.role == sidecar && !s.holdsBack {
			lines = append(lines, fmt.Sprintf("in a pod, the service %s starts again whenever it ends", s.Name))
		}
		if s.Pids > 0 {
			lines = append(lines, fmt.Sprintf("in a pod, the service %s runs without pids_limit", s.Name))
		}
		for _, m := range s.Mounts {
			if m.Kind == protocol.WorkspacePath {
				const text = "in a pod, the service %s has a copy at %s, without the command's edits"
				lines = append(lines, fmt.Sprintf(text, s.Name, m.Target))
			}
		}
	}
	return lines
}
