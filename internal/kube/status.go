package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// A Pod is what ferry reads of one.
type Pod struct {
	Metadata struct {
		Name, UID, DeletionTimestamp string
		Labels                       map[string]string
	}
	Status struct {
		Phase, Reason, Message                   string
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []container
	}
}

type condition struct{ Type, Status, Reason, Message string }

type container struct {
	Name, Image      string
	State, LastState containerState
	Ready            bool
	RestartCount     int
}

type containerState struct {
	Running    *struct{}
	Waiting    *struct{ Reason, Message string }
	Terminated *struct {
		Reason, Message string
		ExitCode        int
	}
}

const deadlineExceeded = "DeadlineExceeded"

// Run is the id of the pod's run.
func (p *Pod) Run() string { return p.Metadata.Labels[runLabel] }

func (p *Pod) containers() []container {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

func (p *Pod) container(name string) container {
	for _, c := range p.containers() {
		if c.Name == name {
			return c
		}
	}
	return container{}
}

func (p *Pod) condition(kind string) condition {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return condition{}
}

// AwaitsUpload reports whether the UploadContainer runs.
func (p *Pod) AwaitsUpload() bool { return p.container(UploadContainer).State.Running != nil }

// HasNode reports whether the NodeContainer runs.
func (p *Pod) HasNode() bool { return p.container(NodeContainer).State.Running != nil }

// Ready reports whether the pod can take a command.
func (p *Pod) Ready() bool { return p.HasNode() && p.container(commandContainer).State.Running != nil }

// Expired reports whether the pod has passed its deadline.
func (p *Pod) Expired() bool { return p.Status.Reason == deadlineExceeded }

// KilledForMemory reports whether the command's whole container was killed at its memory limit.
func (p *Pod) KilledForMemory() bool { return p.container(commandContainer).killedForMemory() }

// CommandRuns reports whether the command's container has not been seen to end.
func (p *Pod) CommandRuns() bool { return p.container(commandContainer).State.Running != nil }

func (c container) killedForMemory() bool {
	return c.State.Terminated != nil && c.State.Terminated.Reason == "OOMKilled"
}

// Fate says why the pod's node is gone for good, in words that follow "the pod". It
// is "" while the node may still answer. A nil Pod is one that the cluster does not have.
func (p *Pod) Fate() string {
	if p == nil {
		return "was deleted"
	}
	disruption := p.condition("DisruptionTarget")
	node := p.container(NodeContainer)
	deleted := p.Metadata.DeletionTimestamp != ""
	switch {
	case p.Expired():
		return "reached its deadline"
	case p.Status.Reason == "Evicted":
		return fmt.Sprintf("was evicted (%s)", clip(p.Status.Message))
	case disruption.Status == "True" && (deleted || p.Status.Phase == "Failed"):
		return fmt.Sprintf("was evicted (%s)", clip(cmp.Or(disruption.Message, disruption.Reason)))
	case deleted:
		return "was deleted"
	case node.killedForMemory():
		return "had ferry's own container killed for memory"
	case p.Status.Phase == "Failed" && p.Status.Reason != "":
		return fmt.Sprintf("failed (%s)", clip(cmp.Or(p.Status.Message, p.Status.Reason)))
	case node.State.Terminated != nil:
		return fmt.Sprintf("lost ferry's own container (%s)", node.ending())
	case p.Status.Phase == "Failed":
		return "failed"
	}
	return ""
}

func (c container) ending() string {
	end := c.State.Terminated
	return clip(cmp.Or(end.Message, fmt.Sprint("exit code ", end.ExitCode)))
}

// unschedulable returns the scheduler's reason, or "".
func (p *Pod) unschedulable() string {
	if scheduled := p.condition("PodScheduled"); scheduled.Status == "False" && scheduled.Reason == "Unschedulable" {
		// What follows the reasons is about whom the scheduler would not evict to make room.
		reasons, _, _ := strings.Cut(scheduled.Message, " preemption: ")
		reasons, _, _ = strings.Cut(reasons, " no new claims to deallocate")
		return strings.TrimSuffix(clip(cmp.Or(reasons, scheduled.Reason)), ".")
	}
	return ""
}

// throttled names the containers whose pull the kubelet has put off, as it does
// when many pods start at once. The back-off that follows need not repeat the
// cause, so it takes the answer for the pod's previous status.
func (p *Pod) throttled(before []string) (names []string) {
	for _, c := range p.containers() {
		waiting := c.State.Waiting
		if waiting == nil {
			continue
		}
		bareBackOff := waiting.Reason == "ImagePullBackOff" && !strings.Contains(waiting.Message, "ErrImagePull")
		if strings.Contains(waiting.Message, "pull QPS exceeded") || bareBackOff && slices.Contains(before, c.Name) {
			names = append(names, c.Name)
		}
	}
	return names
}

// trouble says why a pod that has been scheduled will never be Ready. It does
// not look at the excused containers.
func (p *Pod) trouble(excused ...string) error {
	// Containers that end with their pod are not the cause.
	if p != nil && p.Metadata.DeletionTimestamp == "" && p.Status.Reason == "" {
		for _, c := range p.containers() {
			if err := c.trouble(); err != nil && !slices.Contains(excused, c.Name) {
				return err
			}
		}
	}
	if fate := p.Fate(); fate != "" {
		return fault.New(fault.NoNode, "the pod %s before it was ready", fate).WithHint("run it again")
	}
	return nil
}

func (c container) trouble() error {
	if waiting := c.State.Waiting; waiting != nil {
		said := clip(cmp.Or(waiting.Message, waiting.Reason))
		switch {
		case strings.Contains(waiting.Reason, "Image"), waiting.Reason == "RegistryUnavailable":
			return fault.New(fault.NoNode, "the image %q was not found, or cannot be pulled: %s", clip(c.Image), said).
				WithHint("check its name, and `pull_secrets` under [kubernetes] in the config")
		case strings.HasSuffix(waiting.Reason, "Error"):
			return c.failedToStart(said)
		}
	}
	if c.killedForMemory() {
		return fault.New(fault.NoNode, "the pod's container %q was killed for memory as it started", c.Name).
			WithHint("give more with --memory")
	}
	// A cluster may add containers of its own, which are free to end well.
	if end := c.State.Terminated; end != nil && (c.Name == NodeContainer || c.Name == commandContainer || end.ExitCode != 0) {
		return c.failedToStart(c.ending())
	}
	return nil
}

// ShellHint is for an image that cannot receive the node program.
const ShellHint = "under [kubernetes] in the config, set `shell_image` to one with sh, sleep, uname, head and chmod, such as busybox"

func (c container) failedToStart(said string) error {
	switch {
	case c.Name == UploadContainer && strings.Contains(said, `"sh"`):
		return fault.New(fault.NoNode, "the image %q has no shell to receive ferry's program", clip(c.Image)).WithHint(ShellHint)
	case c.Name == UploadContainer && strings.Contains(said, "not found"):
		return fault.New(fault.NoNode, "the image %q cannot receive ferry's program: %s", clip(c.Image), said).WithHint(ShellHint)
	}
	return fault.New(fault.NoNode, "the pod's container %q cannot start: %s", c.Name, said).
		WithHint("check --image and --memory, and [kubernetes] in the config")
}
