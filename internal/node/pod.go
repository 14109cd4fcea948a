//go:build linux

package node

import (
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/pid1"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// podVerb runs the verbs that only a pod has.
func podVerb(verb, dir string) error {
	switch verb {
	case protocol.InitVerb:
		return pid1.MainInPod(dir)
	case protocol.KeepVerb:
		keepPod(filepath.Join(dir, protocol.PodState, "node"))
		return nil
	case protocol.ServeVerb:
		// The environment is the image's, which has no say in what the node does.
		os.Clearenv()
		setUpProcess()
		return serve(filepath.Join(dir, protocol.PodState))
	case protocol.FurnishVerb:
		return preparePod(dir)
	case protocol.LeaveVerb:
		return leavePod(filepath.Join(dir, protocol.PodState, "node"))
	}
	return errUsage
}

// keepPod holds the node's container open, and reaps the supervisor, until the pod is deleted.
func keepPod(nodeDir string) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGCHLD)
	var held []*state.Lock
	for <-signals != syscall.SIGTERM {
		earlier := held
		held = holdStores(nodeDir)
		for _, lock := range earlier {
			lock.Release()
		}
		for reaped := 1; reaped > 0; {
			reaped, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		}
	}
}

// holdStores locks the stores that a capture still needs. On a claim, clean-up
// runs in other pods, which see a store's lock but not this pod's run.
func holdStores(nodeDir string) (held []*state.Lock) {
	for _, run := range runfolder.List(nodeDir) {
		if run.Holds() == "" {
			continue
		}
		for _, ref := range run.Stores() {
			if lock, err := state.TryLock(store.Path(nodeDir, ref), state.Shared); err == nil {
				held = append(held, lock)
			}
		}
	}
	return held
}

// greetHome starts an exchange with home.
func greetHome() (*wire.Channel, error) {
	_, err := os.Stdout.WriteString(wire.Marker + " " + protocol.Ready + "\n")
	return wire.NewChannel(stdio{}, true), err
}

// leavePod says whether the pod may be deleted, and if so hands over its logs.
func leavePod(nodeDir string) error {
	home, err := greetHome()
	if err != nil {
		return err
	}
	leave, err := wire.Receive[protocol.Leave](home, protocol.MaxSmall)
	if err != nil {
		return err
	}
	run, err := runfolder.Of(nodeDir, leave.Run)
	if err != nil {
		return err
	}
	// Others may still be reading the output of a command that has ended.
	const lingering = 10 * time.Second
	for began := time.Now(); leave.Settled && run.Started() && run.Ended() && state.Busy(string(run)) && time.Since(began) < lingering; {
		time.Sleep(5 * time.Millisecond)
	}
	if leave.Settled && run.Started() {
		if err := run.MarkReceived(); err != nil {
			return err
		}
	}
	inUse := state.Busy(string(run)) || run.Started() && run.Received().IsZero()
	keep := inUse && !leave.Settled || run.Holds() != ""
	leaving := protocol.Leaving{Keep: keep, Logs: !keep && run.Started()}
	if err = wire.Send(home, leaving); err == nil && leaving.Logs {
		err = job.SendLogs(run, home)
	}
	if err != nil {
		return err
	}
	// kubectl can drop the last output of a program that has ended, so home hangs up first.
	_, _ = home.ReceiveBytes(0)
	return nil
}
