//go:build linux

package sandbox

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// A blueprint is followed by the mounts that are Sent, a few to a message. If it
// has overlays, init answers with a report of those that failed, and only then
// with the report that the sandbox stands.

func (plan *blueprint) hasOverlays() bool {
	return slices.ContainsFunc(plan.Mounts, func(m mount) bool { return m.Kind == overlay })
}

func (plan *blueprint) close() {
	closeFDs(plan.trees...)
	plan.trees = nil
}

// deliver gives init the blueprint, and returns what the user should know of its mounts.
func (plan *blueprint) deliver(c *control) (notices []string, err error) {
	defer plan.close()
	// If init has given up already, its report says more than a failed send.
	_ = c.send(plan)
	for trees := range slices.Chunk(plan.trees, maxSentFDs) {
		_ = c.send(true, trees...)
	}
	var built report
	if plan.hasOverlays() {
		_, _ = c.receive(&built) // the wait for the next report finds an init that has gone
	}
	return append(plan.notices, built.Notices...), built.err()
}

// buildFromBlueprint is init's side of deliver. It must run on the thread that goes on to exec.
func buildFromBlueprint(parent *control) (*blueprint, error) {
	plan := new(blueprint)
	if _, err := parent.receive(plan); err != nil {
		return nil, err
	}
	sent := slices.DeleteFunc(slices.Clone(plan.Mounts), func(m mount) bool { return !m.Sent })
	for len(plan.trees) < len(sent) {
		trees, err := parent.receive(new(bool))
		if err != nil {
			return nil, err
		}
		plan.trees = append(plan.trees, trees...)
	}
	defer unix.Umask(unix.Umask(0))
	if err := buildRoot(plan); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(sent, func(m mount) bool { return m.Writable }) {
		if err := forbidSetID(); err != nil {
			return nil, fmt.Errorf("installing the seccomp filter: %w", err)
		}
	}
	if plan.hasOverlays() {
		return plan, parent.send(report{Notices: plan.notices})
	}
	return plan, nil
}
