//go:build linux

package conformance

import (
	"maps"

	"github.com/ferry/ferry"
)

// The model's steps in a session. Its work adds up over all its commands.

func (m *model) sessionUp() {
	m.session = m.newWork("session")
	m.call([]string{"session", "up", m.session.name}, 0)
	m.checkSawTheCheckout(m.session, m.sessionExec("true"))
}

// sessionExec returns the files that the command found.
func (m *model) sessionExec(edits string) fileSet {
	s := m.session
	m.tell("ferry session exec %s -- %s", s.name, edits)
	o := m.heard(m.ferry("session", "exec", s.name, "--", "sh", "-ec", reporting(s.name, edits)), 0)
	before := s.left
	found := m.learn(s, o.stdout)
	if differences := before.differences(found); before != nil && len(differences) > 0 {
		m.Fatalf("%q changed in the session, with no command or push", differences)
	}
	m.checkUntouched()
	return found
}

// fetched returns the session's work so far as a result of its own.
func (m *model) fetched(id string) *work {
	s := m.session
	w := &work{
		name: "run " + id, id: id, left: s.left, touched: maps.Clone(s.touched), wrote: maps.Clone(s.wrote), removed: maps.Clone(s.removed),
		due: s.due.without(m.beenHome), landed: map[string]transition{},
	}
	m.results = append(m.results, w)
	return w
}

func (m *model) pull() {
	args := []string{"session", "pull", "--json", m.session.name}
	if m.random.IntN(4) == 0 {
		args = append(args, "--hold")
	}
	o := m.call(args, 0, exitHeld)
	answer := o
	answer.code = 0
	if id := decode[ferry.Result](answer).ID; id != "" {
		m.checkLanding(m.fetched(id), o, false)
	}
	m.checkUntouched()
	m.forgetRemovedResults() // a pull takes the place of a held one that has just the same
}

func (m *model) push() {
	s := m.session
	o := m.call([]string{"session", "push", "--json", s.name}, 0, exitHeld)
	if o.code == exitHeld {
		m.sessionExec("true")
		return
	}
	skipped := decode[ferry.Pushed](o).Skipped
	before := s.left.tokens()
	s.left = nil
	s.covered = m.ignored()
	now, here := m.sessionExec("true").tokens(), m.checkout.tokens()
	for token := range before.without(now) {
		if !m.beenHome[token] || here[token] {
			m.Fatalf("the push took %s from the session, and the user had not removed it", token)
		}
	}
	for token := range now.without(before).without(here) {
		m.Fatalf("the push brought %s, which is not in the checkout", token)
	}
	for token := range here.without(now).without(s.removed) {
		if path := m.checkout.pathOf(token); !s.covered[path] && !names(skipped, path) {
			m.Fatalf("the session lacks %s after a push", token)
		}
	}
}

func (m *model) sessionDown() {
	name := m.session.name
	m.call([]string{"session", "down", name}, 0)
	m.fetched(m.record(name).ID)
	m.session = nil
	m.checkUntouched()
}
