//go:build linux

package conformance

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

// The model test takes random steps as a user would, and checks after each that no work is lost,
// that nothing lands which no command wrote, and that what ferry says is true. Every write adds a
// token that no other write has, so the model follows tokens and needs no merge of its own.
// Each command prints its files before and after its edits, and git says what is ignored.
//
// FERRY_TEST_SEEDS=FROM-TO tries other seeds.
func TestPromise4RandomStepsLoseNothing(t *testing.T) {
	t.Parallel()
	const steps = 60
	eachSeed(t, "1-5", func(t *testing.T, seed uint64) {
		m := newModel(locally(t), seed)
		for range steps {
			m.takeStep()
			m.checkNothingIsLost()
		}
		m.bringAllHome()
	})
}

// eachSeed runs test for the seeds of FERRY_TEST_SEEDS, or else for the usual ones.
func eachSeed(t *testing.T, usual string, test func(*testing.T, uint64)) {
	var first, last uint64
	if _, err := fmt.Sscanf(cmp.Or(os.Getenv("FERRY_TEST_SEEDS"), usual), "%d-%d", &first, &last); err != nil {
		t.Fatal("FERRY_TEST_SEEDS:", err)
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}

// A model is what the test knows of one checkout, its runs and its session.
type model struct {
	*world
	random generator
	// story has each step so far, with what ferry said.
	story      []string
	tokenCount int
	runCount   int

	// checkout is the user's files after the last step.
	checkout fileSet
	// beenHome has the tokens that were ever in the checkout.
	beenHome set
	// owed has the tokens that commands wrote, and that have yet to reach the checkout.
	owed set
	// undone has the tokens that an undo took back since the last clean-up, which may remove their runs.
	undone set

	// results are at home, oldest first, and out has the runs that have yet to be waited for.
	results, out []*work
	// undoable has the results that a bare undo may mean: the last to write a file, and any that landed later.
	undoable []*work
	session  *work
}

// A work is what one run, one pull or a whole session has done.
type work struct {
	name, id string
	// left is its files at the end. touched has the paths that it changed, and wrote and removed their tokens.
	left                    fileSet
	touched, wrote, removed set
	// due has the tokens that are in the checkout once it has landed.
	due set
	// covered has the paths that the user's ignore rules covered when it was sent.
	covered set
	// landed has, by path, what its last landing did there.
	landed map[string]transition
	// patch is what `ferry diff` prints, once that has been asked for.
	patch *string
	// wait ends a run that is out.
	wait func() outcome
}

// A transition is a file's content before and after.
type transition struct{ before, after string }

func newModel(w *world, seed uint64) *model {
	m := &model{world: w, random: generator{rand.New(rand.NewPCG(seed, 0))}, beenHome: set{}, owed: set{}, undone: set{}}
	w.Cleanup(func() {
		if w.Failed() {
			w.Logf("FERRY_TEST_SEEDS=%[1]d-%[1]d repeats these steps:\n%s", seed, strings.Join(m.story, "\n"))
		}
	})
	m.atHome("git init -q; mkdir src; seq 5 | tee a b >src/c; printf 'lib/\\n*.log\\n' >.gitignore; git add -A; git commit -qm first")
	return m
}

// inSandboxes returns the work that has yet to be fetched.
func (m *model) inSandboxes() []*work {
	if m.session == nil {
		return m.out
	}
	return append([]*work{m.session}, m.out...)
}

// takeStep takes one of the steps that are possible now.
func (m *model) takeStep() {
	var choices []func()
	for _, step := range []struct {
		weight   int
		possible bool
		take     func()
	}{
		{6, true, func() { m.atHome(m.homeEdit()) }},
		{6, true, func() { m.finish(m.startRun()) }},
		{3, true, func() { m.finish(m.startRun("--hold")) }},
		{2, len(m.out) < 2, func() { m.out = append(m.out, m.startRun()) }},
		{1, len(m.out) < 2, func() { m.out = append(m.out, m.startDetached()) }},
		{4, len(m.out) > 0, m.finishOne},
		{5, len(m.results) > 0, m.applyOne},
		{4, len(m.results) > 0, m.undoOne},
		{2, len(m.results) > 0, m.discardAndApply},
		{1, len(m.owed) > 0, m.rescueOne},
		{1, true, m.collect},
		{2, m.session == nil, m.sessionUp},
		{5, m.session != nil, func() { m.sessionExec(m.commandEdits()) }},
		{4, m.session != nil, m.pull},
		{3, m.session != nil, m.push},
		{1, m.session != nil, m.sessionDown},
		{3, true, m.damageIdleWorkspaces},
		{1, true, m.damageHomeCaches},
		{2, len(m.inSandboxes()) == 0, m.damageStores},
	} {
		if step.possible {
			choices = append(choices, slices.Repeat([]func(){step.take}, step.weight)...)
		}
	}
	choices[m.random.IntN(len(choices))]()
}

func (m *model) tell(format string, args ...any) {
	m.story = append(m.story, fmt.Sprintf(format, args...))
}

// heard puts what ferry said in the story, and wants one of codes.
func (m *model) heard(o outcome, codes ...int) outcome {
	m.Helper()
	for line := range strings.Lines(o.stderr) {
		m.tell("      %s", strings.TrimSpace(line))
	}
	if !slices.Contains(codes, o.code) {
		m.Fatalf("the last step ended with %d, want one of %d", o.code, codes)
	}
	return o
}

// call runs ferry as a step of the story.
func (m *model) call(args []string, codes ...int) outcome {
	m.Helper()
	m.tell("ferry %s", strings.Join(args, " "))
	return m.heard(m.ferry(args...), codes...)
}

func (m *model) atHome(script string) {
	m.tell("%s", script)
	m.sh(script)
	m.look()
}

// newWork returns the work of a command that is about to be sent.
func (m *model) newWork(kind string) *work {
	m.runCount++
	return &work{
		name: fmt.Sprint(kind, m.runCount), touched: set{}, wrote: set{}, removed: set{}, due: set{},
		covered: m.ignored(), landed: map[string]transition{},
	}
}

// startRun starts a run that makes its edits, and then stays until it is waited for.
func (m *model) startRun(flags ...string) *work {
	w, edits := m.newWork("run"), m.commandEdits()
	flags = append(flags, "--name", w.name)
	m.tell("ferry run %s -- %s", strings.Join(flags, " "), edits)
	p := m.start(runArgs(reporting(w.name, edits)+"; cat >/dev/null", flags)...)
	w.wait = p.wait
	var report strings.Builder
	for !strings.HasSuffix(report.String(), reportEnd+"\n") {
		line, err := p.stdout.ReadString('\n')
		if err != nil {
			m.heard(p.wait())
		}
		report.WriteString(line)
	}
	m.checkSawTheCheckout(w, m.learn(w, report.String()))
	return w
}

// startDetached leaves a result waiting on the node.
func (m *model) startDetached() *work {
	w, edits := m.newWork("run"), m.commandEdits()
	m.tell("ferry run -d --name %s -- %s", w.name, edits)
	m.heard(m.run(reporting(w.name, edits), "-d", "--name", w.name), 0)
	w.wait = func() outcome { return m.ferry("wait", w.name) }
	m.checkSawTheCheckout(w, m.learn(w, m.heard(m.ferry("logs", "-f", w.name), 0).stdout))
	return w
}

// learn adds to w what a command's report says, and returns the files that the command found.
func (m *model) learn(w *work, report string) (found fileSet) {
	found, w.left = parseReport(report)
	for _, path := range found.differences(w.left) {
		w.touched[path] = true
		if w.covered[path] {
			// An ignored file that an earlier command left is this one's, whole, once it has edited it.
			maps.Copy(w.wrote, tokensIn(w.left[path]))
		}
		for token := range tokensIn(found[path]).without(tokensIn(w.left[path])) {
			w.removed[token] = true
			if w.wrote[token] {
				delete(m.owed, token) // a session has deleted its own work
			}
		}
		for token := range tokensIn(w.left[path]).without(tokensIn(found[path])) {
			w.wrote[token] = true
			if !w.covered[path] {
				w.due[token] = true
				m.owed[token] = true
			}
		}
	}
	return found
}

func (m *model) finishOne() {
	i := m.random.IntN(len(m.out))
	w := m.out[i]
	m.out = slices.Delete(m.out, i, i+1)
	m.tell("%s ends", w.name)
	m.finish(w)
}

func (m *model) finish(w *work) {
	o := m.heard(w.wait(), 0, exitHeld)
	w.id = runMeant(o)
	if w.id == "" {
		w.id = m.record(w.name).ID
	}
	m.results = append(m.results, w)
	m.checkLanding(w, o, false)
}

// recentResult prefers the newest few, which are the least likely to conflict.
func (m *model) recentResult() *work {
	return m.results[len(m.results)-1-m.random.IntN(min(len(m.results), 4))]
}

func (m *model) applyOne() {
	if m.random.IntN(3) == 0 {
		m.applyUnnamed()
		return
	}
	w := m.recentResult()
	if m.random.IntN(3) == 0 {
		m.checkLanding(w, m.call([]string{"apply", "--theirs", w.id}, 0, exitHeld), true)
		return
	}
	m.checkLanding(w, m.call([]string{"apply", w.id}, 0, exitHeld), false)
}

// applyUnnamed is left out while a run is out, since it may fetch that one's result.
func (m *model) applyUnnamed() {
	if len(m.out) > 0 {
		return
	}
	newest := m.results[len(m.results)-1]
	waits := m.record(newest.id).State == "held" && len(m.undone) == 0
	codes := []int{0, exitHeld}
	if m.session != nil {
		codes = append(codes, 2) // with nothing held, the last run may be the session
	}
	o := m.call([]string{"apply"}, codes...)
	w := m.resultMeant(o)
	if waits && w != newest {
		m.Fatalf("a bare apply passed over %s, the newest result, which is held", newest.name)
	}
	m.checkLanding(w, o, false)
}

func (m *model) undoOne() {
	if m.random.IntN(2) == 0 || len(m.undoable) == 0 {
		w := m.recentResult()
		m.checkUndo(w, m.call([]string{"undo", w.id}, 0, exitHeld))
		return
	}
	o := m.call([]string{"undo"}, 0, exitHeld)
	w := m.resultMeant(o)
	if !slices.Contains(m.undoable, w) {
		m.Fatalf("a bare undo did not take %s, which landed last", m.undoable[0].name)
	}
	m.checkUndo(w, o)
}

// discardAndApply throws away a file that has landed, and asks for it again.
func (m *model) discardAndApply() {
	w := m.recentResult()
	if len(w.landed) == 0 {
		return
	}
	path := m.random.pick(slices.Sorted(maps.Keys(w.landed))...)
	m.atHome(fmt.Sprintf("git checkout -q -- %[1]s 2>/dev/null || rm -f %[1]s", path))
	m.checkLanding(w, m.call([]string{"apply", w.id}, 0, exitHeld), false)
}

// rescueOne shows that a token which a result holds can really be had: the user moves their own file aside, and names the path.
func (m *model) rescueOne() {
	for _, token := range slices.Sorted(maps.Keys(m.owed)) {
		if w := m.holderOf(token); w != nil {
			path := w.left.pathOf(token)
			m.atHome("rm -f " + path)
			m.checkLanding(w, m.call([]string{"apply", "--theirs", w.id, path}, 0), true)
			if m.owed[token] {
				m.Fatalf("%s of %s did not land, though its path was named", token, w.name)
			}
			return
		}
	}
}

func (m *model) collect() {
	m.call([]string{"gc", m.random.pick("--max-age=0", "--budget=1")}, 0)
	m.checkUntouched()
	clear(m.undone)
	m.undoable = nil
	m.forgetRemovedResults()
}

func (m *model) bringAllHome() {
	for len(m.out) > 0 {
		m.finishOne()
	}
	if m.session != nil {
		m.sessionDown()
	}
	for len(m.owed) > 0 {
		m.checkNothingIsLost()
		m.rescueOne()
	}
}
