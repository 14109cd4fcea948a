package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// mostRestarts is how often a service may fail before it is ready. The kubelet waits ever longer between two starts.
const mostRestarts = 3

// UntilReady returns when the pod can take a command and its services are ready, or says why that will never be.
func (w *Watch) UntilReady(ctx context.Context, services protocol.Services) error {
	w.services = arrange(services)
	w.began = map[string]time.Time{}
	_, err := w.Until(ctx, func(p *Pod) bool {
		return p.Ready() && !slices.ContainsFunc(w.services, func(s service) bool { return !p.container(s.container).isReady() })
	})
	return err
}

// isReady holds for a container that has passed its probe, or has none and runs, or has ended well.
func (c container) isReady() bool {
	return c.Ready || c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
}

// trouble says why the pod will never be ready. It does not look at the excused containers.
func (w *Watch) trouble(ctx context.Context, excused []string) error {
	excused = slices.Clone(excused)
	// A service that fails takes the sidecars before it along, so the last one is the cause.
	for _, s := range slices.Backward(w.services) {
		isInOrder := w.pod.Metadata.DeletionTimestamp == "" && w.pod.Status.Reason == ""
		if isInOrder && !slices.Contains(excused, s.container) {
			if err := w.serviceTrouble(ctx, s, w.pod.container(s.container)); err != nil {
				return err
			}
		}
		excused = append(excused, s.container)
	}
	return w.pod.trouble(excused...)
}

func (w *Watch) serviceTrouble(ctx context.Context, s service, c container) error {
	end := cmp.Or(c.State.Terminated, c.LastState.Terminated)
	mayRestart := s.role == sidecar && s.Restart != protocol.RestartNever && c.RestartCount < mostRestarts
	switch {
	case c.isReady():
	case end != nil && end.ExitCode != 0 && !mayRestart:
		const text = "the service %s has ended with exit code %d; its last words: %q"
		return fault.New(fault.Uncontained, text, s.Name, end.ExitCode, tail(cmp.Or(end.Message, end.Reason))).
			WithHint("the command has not started; in a pod, the services share one network, and by default the pod's user")
	case c.State.Waiting != nil:
		return c.trouble()
	case c.State.Running != nil && s.Health.Args() != nil:
		w.began[s.Name] = cmp.Or(w.began[s.Name], time.Now())
		// The kubelet takes a few seconds to run a probe and to report on it.
		if allowed := s.Health.Allowed(); time.Since(w.began[s.Name]) > allowed+eventsEvery {
			const text = "the service %s is not healthy after %v; its check said: %q"
			return fault.New(fault.Uncontained, text, s.Name, allowed, w.lastCheck(ctx, s)).
				WithHint("the command has not started; mend the service, or give its healthcheck a longer start_period")
		}
	}
	return nil
}

// lastCheck returns the output of a service's last failed probe, if the user may list events.
func (w *Watch) lastCheck(ctx context.Context, s service) (said string) {
	list := "initContainers"
	if s.role == alongside {
		list = "containers"
	}
	for _, e := range w.events(ctx, "reason=Unhealthy", "involvedObject.fieldPath=spec."+list+"{"+s.container+"}") {
		_, said, _ = strings.Cut(e.Message, ": ")
	}
	return tail(said)
}

// tail returns the end of some output, on one line.
func tail(output string) string {
	const longest = 400
	output = strings.Join(strings.Fields(output), " ")
	return output[max(0, len(output)-longest):]
}
