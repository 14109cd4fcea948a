//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/engine"
)

// startPatience allows for rootless Podman, which may first copy an image for its user.
const startPatience = 10 * time.Minute

// attached is the engine's program, which stays until it has removed the container.
type attached struct {
	engine *engine.Engine
	name   string
	stop   context.CancelFunc
	exited chan struct{}
	said   error
}

// runContainer calls ended with the reason, once the container has gone or could not start.
func runContainer(e *engine.Engine, container engine.Container, ended context.CancelCauseFunc) (landlord, error) {
	name, args, err := e.RunArgs(container, "--sig-proxy=false")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	a := &attached{engine: e, name: name, stop: stop, exited: make(chan struct{})}
	cmd := e.Command(ctx, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		stop()
		return nil, err
	}
	go func() {
		defer close(a.exited)
		a.said = cmp.Or(cmd.Wait(), errors.New("exit status 0"))
		if complaint := engine.Complaint(stderr.String()); complaint != "" {
			a.said = errors.New(complaint)
		}
		ended(a.said)
	}()
	return a, nil
}

func (a *attached) evict() { _ = a.engine.Remove(context.Background(), a.name) } // what stays is for Reap

func (a *attached) vacate() string {
	defer a.stop()
	select {
	case <-a.exited:
		return a.said.Error()
	case <-time.After(leavePatience):
		return ""
	}
}

// Reap removes the containers that this node made for runs that have ended.
func Reap(ctx context.Context, nodeDir string, ended func(run string) bool) error {
	var errs []error
	for _, e := range engine.Known(filepath.Dir(nodeDir)) {
		if e.Apart {
			continue // its node is another
		}
		err := e.Reap(ctx, func(runs []string) (over []string, _ error) {
			for _, run := range runs {
				if ended(run) {
					over = append(over, run)
				}
			}
			return over, nil
		})
		if !errors.Is(err, engine.ErrNoList) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// AwaitEnd returns when the sandbox with that Config.Scratch, whose starter has
// died, has ended too.
func AwaitEnd(scratch string) error {
	if _, err := os.Stat(porchIn(scratch)); err != nil {
		return nil //nolint:nilerr // the kernel ends any other kind
	}
	return awaitLeaving(porchIn(scratch))
}
