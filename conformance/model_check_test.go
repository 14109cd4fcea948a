//go:build linux

package conformance

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ferry/ferry"
)

// What the model wants to be true after each step.

// look reads the checkout anew, and returns what has changed in it, by path.
func (m *model) look() map[string]transition {
	now, changed := m.readCheckout(), map[string]transition{}
	for _, path := range m.checkout.differences(now) {
		changed[path] = transition{m.checkout[path], now[path]}
	}
	m.checkout = now
	for token := range now.tokens() {
		m.beenHome[token] = true
		delete(m.owed, token)
		delete(m.undone, token)
	}
	// A session's ignore rules move with what is pulled, so they may be any that home has had since the last push.
	if m.session != nil && slices.ContainsFunc(slices.Collect(maps.Keys(changed)), isIgnoreFile) {
		maps.Copy(m.session.covered, m.ignored())
	}
	return changed
}

func (m *model) checkUntouched() {
	m.Helper()
	if changed := m.look(); len(changed) > 0 {
		m.Fatalf("the last step should have written nothing, and changed %q", changed)
	}
}

// checkSawTheCheckout wants a command to find each file that is neither ignored nor named as not sent,
// and besides those only what commands have left.
func (m *model) checkSawTheCheckout(w *work, found fileSet) {
	m.Helper()
	for _, path := range m.checkout.differences(found) {
		if _, sent := m.checkout[path]; !w.covered[path] && (sent || strings.Contains(found[path], damageMark)) {
			if found[path] == "" && names(m.record(w.name).Skipped, path) {
				continue
			}
			m.Fatalf("%s found %q in %s, where the checkout has %q", w.name, found[path], path, m.checkout[path])
		}
	}
	m.checkUntouched()
}

// names reports whether one of notes is about path, or about a folder that holds it.
func names(notes []ferry.Note, path string) bool {
	return slices.ContainsFunc(notes, func(n ferry.Note) bool {
		return n.Path == path || strings.HasSuffix(n.Path, "/") && strings.HasPrefix(path, n.Path)
	})
}

// checkLanding checks a step that may have landed w, which is nil if ferry named no run.
// With theirs, the command's version of a file may replace the user's.
func (m *model) checkLanding(w *work, o outcome, theirs bool) {
	m.Helper()
	if w == nil || o.code != 0 {
		m.checkUntouched()
		return
	}
	changed := m.look()
	for path, change := range changed {
		w.landed[path] = change
		if !w.touched[path] {
			m.Fatalf("%s changed from %q to %q, and %s had not touched it", path, change.before, change.after, w.name)
		}
		if theirs && change.after == w.left[path] {
			continue
		}
		before, after := tokensIn(change.before), tokensIn(change.after)
		if lost := before.without(after).without(w.removed); len(lost) > 0 {
			m.Fatalf("%s lost %v, which %s had not removed", path, lost, w.name)
		}
		if alien := after.without(before).without(w.wrote); len(alien) > 0 {
			m.Fatalf("%s gained %v, which %s had not written", path, alien, w.name)
		}
	}
	m.checkSaysWhatLanded(w, o, len(changed) > 0)
	if len(changed) > 0 {
		m.undoable = nil
	}
	if len(changed) > 0 || len(m.undoable) > 0 {
		m.undoable = append(m.undoable, w)
	}
}

var (
	saysLanded   = regexp.MustCompile(`landed \d+ changes?: (.*)`)
	listedChange = regexp.MustCompile(`\b([AMD]) ([^ ,]+)`)
	namesRun     = regexp.MustCompile(`ferry: run ([0-9a-f]{12})(?: \(\w+\))? (?:is|landed|holds|had|has|changed|cannot) `)
)

func (m *model) checkSaysWhatLanded(w *work, o outcome, wrote bool) {
	m.Helper()
	said := saysLanded.FindStringSubmatch(o.stderr)
	if said == nil {
		if wrote {
			m.Fatalf("files have changed, and ferry did not say that %s landed", w.name)
		}
		return
	}
	for _, listed := range listedChange.FindAllStringSubmatch(said[1], -1) {
		kind, path := listed[1], listed[2]
		content, there := m.checkout[path]
		if there == (kind == "D") && !strings.HasSuffix(path, "/") {
			m.Fatalf("ferry says that %s %s landed, and the file holds %q", kind, path, content)
		}
		for token := range tokensIn(w.left[path]).without(tokensIn(content)) {
			if w.due[token] {
				m.Fatalf("ferry says that %s landed, and it lacks %s", path, token)
			}
		}
	}
}

// checkUndo wants exactly the landing of w to be taken back, or nothing to be written.
func (m *model) checkUndo(w *work, o outcome) {
	m.Helper()
	if o.code != 0 {
		m.checkUntouched()
		return
	}
	want := m.checkout.tokens()
	for _, change := range w.landed {
		before, after := tokensIn(change.before), tokensIn(change.after)
		want = want.without(after.without(before))
		maps.Copy(want, before.without(after))
	}
	had := m.checkout.tokens()
	for path := range m.look() {
		if _, landed := w.landed[path]; !landed {
			m.Fatalf("the undo changed %s, where %s had not landed", path, w.name)
		}
	}
	got := m.checkout.tokens()
	if !maps.Equal(got, want) {
		m.Fatalf("after the undo of %s, the checkout lacks %v, and should not have %v", w.name, want.without(got), got.without(want))
	}
	for token := range had.without(got) {
		if w.due[token] {
			m.undone[token] = true
		}
	}
	clear(w.landed)
}

// runMeant returns the id of the run that a summary is about, or "".
func runMeant(o outcome) string {
	if named := namesRun.FindStringSubmatch(o.stderr); named != nil {
		return named[1]
	}
	return ""
}

func (m *model) resultMeant(o outcome) *work {
	if i := slices.IndexFunc(m.results, func(w *work) bool { return w.id == runMeant(o) }); i >= 0 {
		return m.results[i]
	}
	return nil
}

func (m *model) forgetRemovedResults() {
	listed := set{}
	for _, r := range decode[[]ferry.Result](m.ferry("ls", "--json")) {
		listed[r.ID] = true
	}
	m.results = slices.DeleteFunc(m.results, func(w *work) bool { return !listed[w.id] })
}

// holderOf returns the newest result whose patch adds token, or nil.
func (m *model) holderOf(token string) *work {
	for _, w := range slices.Backward(m.results) {
		if !w.wrote[token] {
			continue
		}
		if w.patch == nil {
			w.patch = new(m.ferry("diff", w.id).exits(0).stdout)
		}
		if strings.Contains(*w.patch, "+# "+token+"\n") {
			return w
		}
	}
	return nil
}

// checkNothingIsLost wants each token that has not reached the checkout to be in a result, or still where it was written.
// What the user wrote is covered by checkLanding, checkUndo and checkUntouched.
func (m *model) checkNothingIsLost() {
	m.Helper()
	away := maps.Clone(m.owed)
	for _, w := range m.inSandboxes() {
		away = away.without(w.left.tokens())
	}
	maps.Copy(away, m.undone)
	for _, token := range slices.Sorted(maps.Keys(away)) {
		if m.holderOf(token) == nil {
			m.Fatalf("%s is lost: it is neither in the checkout nor in a result", token)
		}
	}
}
