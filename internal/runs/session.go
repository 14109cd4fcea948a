package runs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/internal/state"
)

// SessionInfo is what a run that is a session, or one of its pulls, adds to its record.
type SessionInfo struct {
	Name string
	// Pull says that the run is only what one pull brought.
	Pull bool
	// PulledFrom is then the id of the run that it was pulled from, unless an earlier ferry pulled it.
	PulledFrom string
	// Watch says that such a run is what a watch has landed, or holds.
	Watch bool
	Idle  time.Duration
	// Workdir is where commands start. Every run has it, unless the first release started it with a command.
	Workdir string
	// Options has the settings that the session was started with, as a settings.Canonical. Secrets are salted digests there.
	Options map[string][]string
	// Settings is what state format 1 had in the place of Options: a salted digest of each group of settings, by its name.
	Settings map[string]string
}

// IsSession reports whether the run is a session itself.
func (r *Record) IsSession() bool { return r.Session.Name != "" && !r.Session.Pull }

// TakesJobs reports whether the run's supervisor accepts further commands and exchanges. In the first release, only a session's did.
func (r *Record) TakesJobs() bool { return r.IsSession() || r.Session.Workdir != "" }

// BaseMoves reports whether pulls and pushes may have changed what the run's node compares with.
func (r *Record) BaseMoves() bool { return r.IsSession() || r.Exchanged }

// Title names the run in a message.
func (r *Record) Title() string {
	if r.IsSession() {
		return fmt.Sprintf("session %q", r.Session.Name)
	}
	return "run " + r.ID
}

// Ref is the word by which a command line names the run.
func (r *Record) Ref() string {
	if r.IsSession() {
		return r.Session.Name
	}
	return r.ID
}

func (h *Home) sessionDir(name string) string {
	return filepath.Join(h.Dir, "sessions", state.Key(name))
}

// LockSession waits for the sole right to give a name to a session.
func (h *Home) LockSession(ctx context.Context, name string) (*state.Lock, error) {
	return state.Acquire(ctx, h.sessionDir(name), state.Exclusive)
}

// NameSession makes run, which need not be on record yet, the session of its
// name. The caller holds that name's lock.
func (h *Home) NameSession(run *Run) error {
	return state.Write(filepath.Join(h.sessionDir(run.Session.Name), "run"), []byte(run.ID), state.Durable)
}

// Session returns the session of that name whose end has not come home, or nil.
func (h *Home) Session(name string) (*Run, error) { return h.sessionIn(h.sessionDir(name)) }

// collectSessionNames forgets the names that stand for no session.
func (h *Home) collectSessionNames() {
	for _, key := range state.Names(filepath.Join(h.Dir, "sessions")) {
		dir := filepath.Join(h.Dir, "sessions", key)
		if lock, err := state.TryLock(dir, state.Exclusive); err == nil {
			if run, err := h.sessionIn(dir); run == nil && err == nil {
				_ = os.RemoveAll(dir) // or else the next clean-up does
			}
			lock.Release()
		}
	}
}

func (h *Home) sessionIn(dir string) (*Run, error) {
	id, _ := state.Read(filepath.Join(dir, "run"))
	run := h.run(id)
	if !state.IsKey(id) || !state.Exists(run.Path("record")) {
		return nil, nil
	}
	if err := run.load(); err != nil || run.State != Running {
		return nil, err
	}
	return run, nil
}

// NewPull returns a locked run for what a session, or any live run, has changed. It is on record
// only once it is saved; until then, Abandon deletes it.
func (h *Home) NewPull(ctx context.Context, session *Run) (*Run, *state.Lock, error) {
	pull := h.NewRun()
	pull.Dir = session.Dir
	pull.Node = session.Node
	pull.Wishes = session.Wishes
	// The branch is for the run's own result, and its user has asked to keep that out of the checkout.
	pull.Wishes.Hold = session.Wishes.Hold || session.Wishes.Branch != ""
	pull.Wishes.Branch = ""
	pull.Sandbox = session.Sandbox
	pull.Surroundings = session.Surroundings
	pull.Tunnels.Rules = session.Tunnels.Rules
	pull.Started = time.Now()
	pull.Session = SessionInfo{Name: session.Session.Name, Pull: true, PulledFrom: session.ID}
	for _, t := range session.Trees {
		pull.Trees = append(pull.Trees, Tree{
			Origin: t.Origin, Identity: t.Identity, Base: t.Base, Sent: t.Sent, Baseline: t.Base, Pulled: t.Pulled, PulledBy: t.PulledBy,
		})
	}
	lock, err := state.Acquire(ctx, pull.dir, state.Exclusive)
	return pull, lock, err
}

// Abandon deletes the folder of a run that never got on record.
func (r *Run) Abandon() {
	if !state.Exists(r.Path("record")) {
		_ = os.RemoveAll(r.dir) // or else clean-up does
	}
}
