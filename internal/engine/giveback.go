package engine

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/ferry/ferry/internal/state"
)

// GiveBack makes all that is in folders belong to a user of this machine, who must be the engine's own if that is rootless.
// It runs ferry's program as root in a container that has nothing else. If the error has ErrOutOfReach, a later try may succeed.
func (e *Engine) GiveBack(ctx context.Context, image, program string, folders []string, uid, gid int) error {
	labels, err := e.labels(surveyRun)
	if err != nil {
		return err
	}
	lock, err := state.Acquire(ctx, e.surveyLock(), state.Shared)
	if err != nil {
		return err
	}
	defer lock.Release()
	run := slices.Concat([]string{
		"run", "--name", e.newName(surveyRun), "--no-healthcheck", "--workdir", "/", "--entrypoint", InitPath,
		"--mount", Mount{Source: program, Target: InitPath}.option(), "--network", "none", "--user", "0:0",
	}, labels, e.commonOptions(), []string{"--cap-add", "CHOWN", "--cap-add", "DAC_OVERRIDE"})
	owner := []string{strconv.Itoa(uid), strconv.Itoa(gid)}
	if e.Rootless {
		owner = []string{"0", "0"}
	}
	args := append([]string{"give-back"}, owner...) // it is one of init's roles
	for i, folder := range folders {
		m := Mount{Source: folder, Target: fmt.Sprint("/.ferry/folder", i), Writable: true}
		run = append(run, "--mount", m.option())
		args = append(args, m.Target)
	}
	err = e.withAnyImage(ctx, image, func(image string) error {
		_, err := e.Call(ctx, slices.Concat(run, []string{"--", image}, args)...)
		return err
	})
	if err == nil {
		return nil
	}
	if err := e.checkReach(ctx); err != nil {
		return err
	}
	return err
}
