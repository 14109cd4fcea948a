//go:build linux

package supervisor

import (
	"io"
	"net"
	"sync"

	"github.com/ferry/ferry/internal/node/supervisor/job"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// logPrefix starts the paths of the logs of a run's main console.
func logPrefix(folder runfolder.Folder) string { return string(folder) + "/" }

// resultHooks hand out the result, once outcome is set and the console has ended.
func resultHooks(folder runfolder.Folder, outcome *runfolder.Outcome, stores []protocol.StoreRef) job.Hooks {
	return job.Hooks{
		SendResult: func(bulk *wire.Channel, brought string) error {
			return folder.SendResult(bulk, *outcome, stores, brought)
		},
		Received: func() {
			_ = folder.MarkReceived() // if it fails, the next clean-up from home does it
		},
	}
}

// openConsoles makes all that clients can attach to.
func (r *run) openConsoles() {
	hooks := resultHooks(r.folder, &r.outcome, r.request.Start.Stores)
	hooks.Tunnels = func(session *wire.Session) { r.live.gateway.ServeTunnels(session) }
	hooks.Progress = r.trees.Progress
	hooks.Interrupt = func() { r.abort.abort(job.ErrInterrupted) }
	hooks.Notices = r.notices.take
	hooks.IsOpenSession = func() bool { return r.jobs.IsOpen() && r.live.isSession() }
	r.main = job.NewConsole(logPrefix(r.folder), hooks)
	r.jobs = job.NewTable(r.folder.Path("jobs"), hooks.Tunnels)
	r.jobs.Starting = r.noteJob
	r.exchanges = newExchanges(r.trees, r.jobs.IsOpen)
}

// answer serves a Probe or an Attach. A new job or an exchange waits until the set-up is over.
func (r *run) answer(stream io.ReadWriteCloser, request protocol.Request) {
	if request.Probe != nil {
		r.answerProbe(stream, request.Probe)
		return
	}
	attach := request.Attach
	if !attach.Background {
		done := r.jobs.Use()
		defer done()
	}
	switch {
	case attach.Exchange == protocol.ForkPoint:
		r.serveForkPoint(stream)
	case attach.Exchange == protocol.ForkTrip:
		r.origins.serve(stream, attach.Job.ID)
	case attach.Exchange != "":
		<-r.main.Ready()
		r.exchanges.serve(stream, request, r.live)
	case attach.Job.ID == protocol.AllJobs:
		_ = job.Reply(stream, r.listJobs(attach.Job.Signal))
	case attach.Job.ID != "":
		if attach.Job.New {
			<-r.main.Ready()
		}
		r.jobs.Attach(stream, request)
	default:
		r.main.Attach(stream, request)
	}
}

// A server answers the connections to a run's socket.
type server struct {
	mu      sync.Mutex
	changed sync.Cond
	// open counts the connections that are being served.
	open int
}

// serve has answer serve each Probe and Attach, until listener is closed.
func serve(listener net.Listener, answer func(io.ReadWriteCloser, protocol.Request)) *server {
	s := new(server)
	s.changed.L = &s.mu
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.count(1)
			go func() {
				defer s.count(-1)
				defer conn.Close()
				request, err := wire.Receive[protocol.Request](wire.NewChannel(conn, false), protocol.MaxSmall)
				if err == nil && (request.Attach != nil || request.Probe != nil) {
					answer(conn, request)
				}
			}()
		}
	}()
	return s
}

func (s *server) count(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open += change
	s.changed.Broadcast()
}

// awaitNone returns when no connection is being served.
func (s *server) awaitNone() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.open > 0 {
		s.changed.Wait()
	}
}
