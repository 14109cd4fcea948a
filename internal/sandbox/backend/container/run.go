//go:build linux

package container

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/sandbox"
)

// startTimeout allows for rootless Podman, which may first copy an image for its user.
const startTimeout = 10 * time.Minute

// engineRun is the sandbox.Launcher of a container that this node starts. It stands for the process of `docker run` or
// `podman run`, which exits once it has removed the container, or once one that lasts has stopped.
type engineRun struct {
	engine *engine.Engine
	name   string
	stop   context.CancelFunc
	exited chan struct{}
	reason error
}

// runContainer starts a container, and returns its name. It calls ended with the reason, once it has gone or could not start.
func runContainer(
	e *engine.Engine, container engine.Container, remains Remains, ended context.CancelCauseFunc,
) (string, sandbox.Launcher, error) {
	name, args, err := e.RunArgs(container, "--sig-proxy=false")
	if err != nil {
		return "", nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &engineRun{engine: e, name: name, stop: stop, exited: make(chan struct{})}
	cmd := e.Command(ctx, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		stop()
		return "", nil, err
	}
	go func() {
		defer close(r.exited)
		r.reason = cmd.Wait()
		if r.reason == nil {
			remains.forgetOwed() // init has given the files back
			r.reason = errors.New("exit status 0")
		}
		if complaint := engine.Complaint(stderr.String()); complaint != "" {
			r.reason = errors.New(complaint)
		}
		ended(r.reason)
	}()
	return name, r, nil
}

// Kill ignores a failure, since Reap removes later what it leaves.
func (r *engineRun) Kill() { _ = r.engine.Remove(context.Background(), r.name) }

func (r *engineRun) Wait() string {
	defer r.stop()
	select {
	case <-r.exited:
		return r.reason.Error()
	case <-time.After(sandbox.ExitTimeout):
		return ""
	}
}

// Reap removes the containers that this node made for runs that have ended.
func Reap(ctx context.Context, nodeDir string, ended func(run string) bool) error {
	var errs []error
	for _, e := range engine.Known(filepath.Dir(nodeDir)) {
		if e.Apart {
			continue // its containers belong to a node that runs in that engine
		}
		pick := func(runs []string) (over []string, _ error) {
			for _, run := range runs {
				if ended(run) {
					over = append(over, run)
				}
			}
			return over, nil
		}
		err := e.Reap(ctx, pick)
		if err == nil {
			err = e.ReapVolumes(ctx, pick)
		}
		if !errors.Is(err, engine.ErrNoList) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
