package pod

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
)

const day = 24 * time.Hour

// A note is the folder in which home remembers a run's pod. It is written
// before the pod is made, so clean-up finds every pod, whenever ferry was killed.
// It holds the file node, marks, and once the pod is removed, its logs.
type note string

// A mark is an empty file in a note.
type mark string

const (
	made    mark = "made"    // the pod may exist
	policy  mark = "policy"  // and so may a policy for it
	reached mark = "reached" // a command may have started in it
	dropped mark = "dropped" // the user wants nothing that is in it
)

func (h home) podsDir() string { return filepath.Join(h.StateDir, "pods") }

func (h home) note(run string) note { return note(filepath.Join(h.podsDir(), run)) }

func (n note) path(name string) string { return filepath.Join(string(n), name) }

func (n note) save(node config.Node) error {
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

func (n note) node() (config.Node, bool) {
	node, err := state.Load[config.Node](n.path("node"))
	return node, err == nil && owns(node)
}

func (n note) mark(m mark) error { return state.Write(n.path(string(m)), nil, state.Durable) }

// unmark is best effort: a mark that stays makes clean-up look once more.
func (n note) unmark(m mark) { _ = os.Remove(n.path(string(m))) }

func (n note) has(m mark) bool { return state.Exists(n.path(string(m))) }

// beginReading says that a stream carries the pod's output, until end is called or this process ends.
func (n note) beginReading() (end func()) {
	lock, _ := state.TryLock(n.path("node"), state.Shared) // it fails only if the pod is on its way out
	return lock.Release
}

func (n note) beingRead() bool {
	lock, err := state.TryLock(n.path("node"), state.Exclusive)
	lock.Release()
	return errors.Is(err, state.ErrBusy)
}

func (n note) logs() [2]string { return [2]string{n.path("stdout"), n.path("stderr")} }

func (h home) notedRuns() []string {
	return slices.DeleteFunc(state.Names(h.podsDir()), func(name string) bool { return !state.IsKey(name) })
}

// used lists, by name, where this home may have a pod, or a store on a claim.
func used(_ context.Context, env *transport.Env) (nodes []config.Node) {
	h := home{env}
	for _, run := range h.notedRuns() {
		node, ok := h.note(run).node()
		if ok && !slices.ContainsFunc(nodes, func(n config.Node) bool { return n.Name == node.Name }) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// KeptOutput writes the logs of a run whose pod has been removed, if that is such a run.
func (c cluster) KeptOutput(run string, stdout, stderr io.Writer) (kept bool, err error) {
	logs := c.note(run).logs()
	if !state.Exists(logs[1]) {
		return false, nil
	}
	for i, to := range []io.Writer{stdout, stderr} {
		content, readErr := state.Read(logs[i])
		err = errors.Join(err, readErr)
		if to != nil && len(content) > 0 {
			_, writeErr := io.WriteString(to, content)
			err = errors.Join(err, writeErr)
		}
	}
	return true, err
}

// forgetOld removes the notes, and so the logs, of pods that were removed before maxAge.
func (h home) forgetOld(runs []string, maxAge time.Duration) (freed int64) {
	for _, run := range runs {
		note := h.note(run)
		lock, err := state.TryLock(string(note), state.Exclusive)
		if err != nil {
			continue
		}
		if info, err := os.Stat(string(note)); err == nil && !note.has(made) && time.Since(info.ModTime()) > maxAge {
			size := state.Usage(string(note))
			if state.RemoveAll(string(note)) == nil {
				freed += size
			}
		}
		lock.Release()
	}
	return freed
}
