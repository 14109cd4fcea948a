//go:build linux

package main

import (
	"cmp"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
)

// A fault is one thing that goes wrong during a run.
type fault struct {
	name string
	// strike reports whether there was anything to hit.
	strike func(*episode) bool
	// endsCommand says that the fault may stop the command. After any other fault, a command that has started must
	// finish.
	endsCommand bool
}

var (
	noFault    = fault{name: "no fault"}
	killClient = fault{name: "client killed", strike: func(e *episode) bool { return e.signalClient(syscall.SIGKILL) }}
	faults     = []fault{
		noFault, noFault, noFault, killClient, killClient,
		{"client told to end", func(e *episode) bool { return e.signalClient(syscall.SIGTERM) }, true},
		{"client hung up", func(e *episode) bool { return e.signalClient(syscall.SIGHUP) }, false},
		{"link cut", (*episode).cutLink, false},
		{"link's relay killed", func(e *episode) bool { return e.killOnNode(protocol.NodeName, "serve") }, false},
		{"supervisor killed", func(e *episode) bool { return e.killOnNode(protocol.NodeName, "supervise") }, true},
		{"sandbox killed", func(e *episode) bool { return e.killOnNode(sandbox.InitName, "") }, true},
		{"whole node killed", (*episode).killNode, true},
		{"client and node killed", func(e *episode) bool {
			client := e.signalClient(syscall.SIGKILL)
			node := e.killNode()
			return client || node
		}, true},
	}
)

// arm strikes at the episode's moment, or as soon after it as there is a target, until stop is called.
func (e *episode) arm() (stop func()) {
	if e.fault.strike == nil {
		return func() {}
	}
	stopped, done := make(chan struct{}), make(chan struct{})
	pause := time.Duration(e.moment * float64(cmp.Or(e.lengths[e.category()], 300*time.Millisecond)))
	go func() {
		defer close(done)
		for ; !e.struck; pause = 20 * time.Millisecond {
			select {
			case <-stopped:
				return
			case <-time.After(pause):
				e.struck = e.fault.strike(e)
			}
		}
	}()
	return func() {
		close(stopped)
		<-done
	}
}

func (e *episode) signalClient(signal syscall.Signal) bool {
	client := e.client.Load()
	return client != nil && client.Signal(signal) == nil
}

// cutLink breaks the connection to an SSH node. Locally the link is the relay's pipes, which end with it.
func (e *episode) cutLink() bool {
	if e.place != overSSH {
		return e.killOnNode(protocol.NodeName, "serve")
	}
	if e.number%2 == 0 {
		return kill(e.processesHere(), "ssh", "")
	}
	e.node.Cut()
	return true
}

func (e *episode) killOnNode(name, verb string) bool {
	if e.place == overSSH {
		return kill(e.processesOnNode(), name, verb)
	}
	return kill(e.processesHere(), name, verb)
}

func (e *episode) killNode() bool {
	if e.place != overSSH {
		node := kill(e.processesHere(), "ferry-", "")
		engine := kill(e.processesHere(), "docker", "")
		return node || engine
	}
	if err := e.node.Reboot(); err != nil {
		e.fail("the node did not come back: %v", err)
	}
	return true
}

func kill(processes []process, name, verb string) (hit bool) {
	for _, p := range processes {
		if p.is(name, verb) && syscall.Kill(p.pid, syscall.SIGKILL) == nil {
			hit = true
		}
	}
	return hit
}
