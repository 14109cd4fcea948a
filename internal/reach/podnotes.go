package reach

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/state"
)

const day = 24 * time.Hour

// A podNote is the folder in which home remembers a run's pod. It is written
// before the pod is made, so clean-up finds every pod, whenever ferry was killed.
// It holds the file node, marks, and once the pod is removed, its logs.
type podNote string

// A podMark is an empty file in a podNote.
type podMark string

const (
	made    podMark = "made"    // the pod may exist
	policy  podMark = "policy"  // and so may a policy for it
	reached podMark = "reached" // a command may have started in it
	dropped podMark = "dropped" // the user wants nothing that is in it
)

func (d *Dialer) podsDir() string { return filepath.Join(d.StateDir, "pods") }

func (d *Dialer) note(run string) podNote { return podNote(filepath.Join(d.podsDir(), run)) }

func (n podNote) path(name string) string { return filepath.Join(string(n), name) }

func (n podNote) save(node config.Node) error {
	if err := state.Save(n.path("node"), &node, state.Durable); err != nil {
		return err
	}
	// What an earlier pod of the run has left does not speak for this one.
	n.unmark(reached)
	for _, log := range n.logs() {
		_ = os.Remove(log)
	}
	return n.mark(made)
}

func (n podNote) node() (config.Node, bool) {
	node, err := state.Load[config.Node](n.path("node"))
	return node, err == nil && node.Kubernetes != nil
}

func (n podNote) mark(m podMark) error { return state.Write(n.path(string(m)), nil, state.Durable) }

// unmark is best effort: a mark that stays makes clean-up look once more.
func (n podNote) unmark(m podMark) { _ = os.Remove(n.path(string(m))) }

func (n podNote) has(m podMark) bool { return state.Exists(n.path(string(m))) }

// beginReading says that a stream carries the pod's output, until end is called or this process ends.
func (n podNote) beginReading() (end func()) {
	lock, _ := state.TryLock(n.path("node"), state.Shared) // it fails only if the pod is on its way out
	return lock.Release
}

func (n podNote) beingRead() bool {
	lock, err := state.TryLock(n.path("node"), state.Exclusive)
	lock.Release()
	return errors.Is(err, state.ErrBusy)
}

func (n podNote) logs() [2]string { return [2]string{n.path("stdout"), n.path("stderr")} }

func (d *Dialer) notedRuns() []string {
	return slices.DeleteFunc(state.Names(d.podsDir()), func(name string) bool { return !state.IsKey(name) })
}

// Clusters lists, by name, where this home may have a pod, or a store on a claim.
func (d *Dialer) Clusters() (nodes []config.Node) {
	for _, run := range d.notedRuns() {
		node, ok := d.note(run).node()
		if ok && !slices.ContainsFunc(nodes, func(n config.Node) bool { return n.Name == node.Name }) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// KeptOutput writes the logs of a run whose pod has been removed, if that is such a run.
func (d *Dialer) KeptOutput(run string, stdout, stderr io.Writer) (kept bool, err error) {
	logs := d.note(run).logs()
	if !state.Exists(logs[1]) {
		return false, nil
	}
	for i, to := range []io.Writer{stdout, stderr} {
		content, readErr := state.Read(logs[i])
		if err = errors.Join(err, readErr); to != nil && len(content) > 0 {
			_, writeErr := io.WriteString(to, content)
			err = errors.Join(err, writeErr)
		}
	}
	return true, err
}

// forgetOld removes the notes, and so the logs, of pods that were removed before maxAge.
func (d *Dialer) forgetOld(runs []string, maxAge time.Duration) (freed int64) {
	for _, run := range runs {
		note := d.note(run)
		lock, err := state.TryLock(string(note), state.Exclusive)
		if err != nil {
			continue
		}
		if info, err := os.Stat(string(note)); err == nil && !note.has(made) && time.Since(info.ModTime()) > maxAge {
			if size := state.Usage(string(note)); state.RemoveAll(string(note)) == nil {
				freed += size
			}
		}
		lock.Release()
	}
	return freed
}
