package serve

import (
	"slices"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/glance"
	"github.com/ferry/ferry/internal/settings"
)

// SessionRef is a session as an earlier answer has named it. A later session of the same name is another.
type SessionRef struct {
	// ID is the session's.
	ID string `json:"id"`
	// Name is for messages.
	Name string `json:"name,omitempty"`
}

// OnSession names a session.
type OnSession struct {
	InFolder
	// Session is the one to act on.
	Session SessionRef `json:"session"`
}

func (c *call) session(p OnSession) *ferry.Session {
	return ferry.Session{ID: p.Session.ID, Name: p.Session.Name}.Via(&c.client)
}

// NameParams have a session's name.
type NameParams struct {
	InFolder
	// Name is shared by all checkouts. It has no colon or slash.
	Name string `json:"name"`
}

// OpenParams describe a session, and say where its set-up's output goes.
type OpenParams struct {
	NameParams
	Listening
	// Options are the flags of `ferry session up`.
	Options Options `json:"options,omitzero"`
}

// Opened is a session that takes commands.
type Opened struct {
	// Session says whether it was reused.
	Session *ferry.Session `json:"session" schema:"never-null"`
	// Output is what its set-up has written.
	Output Output `json:"output"`
}

func (c *call) open(p OpenParams) (Opened, error) {
	streams, taps := c.connect(Streams{Listening: p.Listening})
	options, err := p.Options.forVerb(settings.SessionUp)
	if err != nil {
		return Opened{Output: taps.output()}, err
	}
	options.Streams = streams
	session, err := c.client.Open(c.ctx, p.Name, options)
	if err == nil && !session.Reused {
		run, _ := c.client.Show(glance.WithoutChanges(c.ctx), session.ID) // the session is up, whatever becomes of this
		c.tellWhatStayed(run)
	}
	return Opened{session, taps.output()}, err
}

func (c *call) findSession(p NameParams) (*ferry.Session, error) {
	return c.client.Session(c.ctx, p.Name)
}

func (c *call) enter(p OnRun) (*ferry.Session, error) { return c.client.Enter(c.ctx, p.Run) }

// SessionList lists sessions.
type SessionList struct {
	// Sessions are newest first, or for a fork in the order of the names.
	Sessions []*ferry.Session `json:"sessions"`
}

func (c *call) listSessions(InFolder) (SessionList, error) {
	sessions, err := c.client.Sessions(c.ctx)
	return SessionList{orEmpty(sessions)}, err
}

// ForkParams name the copies of a session.
type ForkParams struct {
	OnSession
	// Names are those of the new sessions.
	Names []string `json:"names"`
}

func (c *call) fork(p ForkParams) (SessionList, error) {
	forks, err := c.session(p.OnSession).Fork(c.ctx, p.Names...)
	return SessionList{orEmpty(forks)}, err
}

// PullParams say how to pull.
type PullParams struct {
	OnSession
	// Hold fetches the work and does not land it. The default is the session's option.
	Hold *bool `json:"hold,omitempty"`
}

func (c *call) pull(p PullParams) (*ferry.Result, error) {
	return c.session(p.OnSession).Pull(c.ctx, ferry.PullOptions{Hold: p.Hold})
}

// push names only the secrets that are new, since a framework may push before each command.
func (c *call) push(p OnSession) (*ferry.Pushed, error) {
	pushed, err := c.session(p).Push(c.ctx)
	if err == nil {
		c.tellWhatStayed(&ferry.Result{Withheld: notNamedBefore(pushed.Withheld), Masked: notNamedBefore(pushed.Masked)})
	}
	return pushed, err
}

func notNamedBefore(list []ferry.Withheld) []ferry.Withheld {
	return slices.DeleteFunc(slices.Clone(list), func(w ferry.Withheld) bool { return w.Repeated })
}

// DownParams say how to end a session.
type DownParams struct {
	OnSession
	// Discard drops the work that was not pulled.
	Discard bool `json:"discard,omitempty"`
}

func (c *call) down(p DownParams) (*ferry.Result, error) {
	if p.Discard {
		return c.session(p.OnSession).Discard(c.ctx)
	}
	return c.session(p.OnSession).Down(c.ctx)
}
