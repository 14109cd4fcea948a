package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
)

const (
	// A pod can be unschedulable, or warned of, for a moment before all goes well.
	scheduleGrace = 2 * time.Second
	warningGrace  = 10 * time.Second
	// throttleGrace covers the kubelet's next three tries at a pull that it has put off.
	throttleGrace = 75 * time.Second
	// startLimit bounds what gives no sign of trouble, such as pulling an image.
	startLimit = 15 * time.Minute
	// eventsEvery is how often a pod that takes long is asked why.
	eventsEvery = 5 * time.Second
)

// A Watch follows a pod while it starts.
type Watch struct {
	client Client
	run    string
	notice func(format string, args ...any)
	told   map[string]bool
	// changes is closed after err is set.
	changes chan *Pod
	err     error
	pod     *Pod
	// services are those that are waited for, and began says when each was first seen to run.
	services []service
	began    map[string]time.Time
}

// Watch follows a run's pod until ctx ends. notice is told why it takes long.
func (c Client) Watch(ctx context.Context, run string, notice func(format string, args ...any)) *Watch {
	w := &Watch{client: c, run: run, notice: notice, told: map[string]bool{}, changes: make(chan *Pod), pod: new(Pod)}
	go func() {
		defer close(w.changes)
		// The server ends a watch now and then, and so does a network.
		for w.err == nil {
			w.err = w.follow(ctx)
		}
	}()
	return w
}

// follow returns nil if the watch worked for a while.
func (w *Watch) follow(ctx context.Context) error {
	// Asked for one pod by name, kubectl misses a change between its get and its watch.
	cmd := w.client.Command(ctx, "get", "pods", "--field-selector=metadata.name="+Name(w.run),
		"--watch", "--output-watch-events", "--output=json")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	worked := false
	for decoder := json.NewDecoder(out); ; worked = true {
		var change struct {
			Type   string
			Object Pod
		}
		if decoder.Decode(&change) != nil || change.Type == "ERROR" {
			break
		}
		if metadata := &change.Object.Metadata; change.Type == "DELETED" {
			metadata.DeletionTimestamp = cmp.Or(metadata.DeletionTimestamp, "now")
		}
		select {
		case w.changes <- &change.Object:
		case <-ctx.Done():
		}
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if worked || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return Explain(stderr.String())
}

// Until returns the pod once reached holds for it, or says why it never will.
func (w *Watch) Until(ctx context.Context, reached func(*Pod) bool) (*Pod, error) {
	scheduleWait := max(w.client.ScheduleWait, scheduleGrace)
	limit := time.After(startLimit + scheduleWait)
	asking := time.NewTicker(eventsEvery)
	defer asking.Stop()
	var unschedulable, warned, putOff graceTimer
	var warning string
	var throttled []string
	for {
		throttled = w.pod.throttled(throttled)
		if err := w.trouble(ctx, throttled); err != nil || reached(w.pod) {
			return w.pod, err
		}
		if len(throttled) > 0 {
			w.tell("the pod's machine limits how fast it pulls images; waiting for its turn")
		}
		reason := w.pod.unschedulable()
		if reason != "" && scheduleWait > scheduleGrace {
			w.tell("waiting up to " + scheduleWait.String() + " for room in the cluster")
		}
		select {
		case pod, ok := <-w.changes:
			if !ok {
				return nil, w.err
			}
			w.pod = pod
		case <-unschedulable.while(reason != "", scheduleWait):
			return nil, fault.New(fault.NoNode, "the pod is unschedulable: %s", reason).
				WithHint("ask for less with --cpus, --memory, --disk and --gpu, or check `node_selector` and `tolerations` " +
					"under [kubernetes]; `schedule_wait` there waits for room")
		case <-warned.while(warning != "" && reason == "", max(warningGrace, scheduleWait)):
			return nil, fault.New(fault.NoNode, "the pod cannot start: %s", warning).
				WithHint("check [kubernetes] in the config; `schedule_wait` there waits longer")
		case <-putOff.while(len(throttled) > 0, throttleGrace):
			return nil, fault.New(fault.NoNode, "the pod's machine has put off pulling the image for %v: pull QPS exceeded", throttleGrace).
				WithHint("start fewer pods at once, or set `pull_policy = \"IfNotPresent\"` under [kubernetes] in the config")
		case <-asking.C:
			// A watch says nothing of a pod that was gone before it began.
			if w.pod.Metadata.UID == "" {
				found, err := w.client.Pod(ctx, w.run)
				if err != nil {
					return nil, err
				}
				if found == nil {
					return nil, found.trouble()
				}
			}
			warning = w.warning(ctx)
		case <-limit:
			return nil, fault.New(fault.NoNode, "the pod has not started in %v", startLimit).WithHint("`kubectl get events` may say why")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// A graceTimer fires when a condition has held for a time without a break.
type graceTimer struct{ fired <-chan time.Time }

func (g *graceTimer) while(holds bool, limit time.Duration) <-chan time.Time {
	if !holds {
		g.fired = nil
	} else if g.fired == nil {
		g.fired = time.After(limit)
	}
	return g.fired
}

func (w *Watch) tell(line string) {
	if !w.told[line] {
		w.told[line] = true
		w.notice("%s", line)
	}
}

type event struct{ Reason, Message, LastTimestamp string }

// events lists those of the pod that meet the selectors. Without the right to list them, the limit still ends the wait.
func (w *Watch) events(ctx context.Context, selectors ...string) []event {
	var list struct{ Items []event }
	selector := strings.Join(append(selectors, "involvedObject.uid="+w.pod.Metadata.UID), ",")
	_ = w.client.run(ctx, nil, &list, "get", "events", "--field-selector="+selector)
	return list.Items
}

// warning returns what the pod's machine complains of. A pod's status is silent
// on a volume or a runtime that fails.
func (w *Watch) warning(ctx context.Context) string {
	step, warning := readEvents(w.events(ctx))
	if step == "Pulling" && warning == "" {
		w.tell("the cluster is pulling the image")
	}
	return warning
}

// readEvents returns the last step forward, and the first failure since.
func readEvents(events []event) (step, warning string) {
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.LastTimestamp, b.LastTimestamp) })
	for _, e := range events {
		switch {
		case slices.Contains([]string{"SuccessfulAttachVolume", "Pulling", "Pulled", "Created", "Started"}, e.Reason):
			step = e.Reason
			warning = ""
		case slices.Contains([]string{"FailedCreatePodSandBox", "FailedMount", "FailedAttachVolume", "NetworkNotReady"}, e.Reason):
			warning = cmp.Or(warning, clip(e.Message))
		}
	}
	return step, warning
}
