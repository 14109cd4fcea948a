package landing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
)

// One result with every kind of step.
var (
	crashSent = layout{
		"edit": "old", "merge": lines("1 2 3"), "delete": "d", "mode": "m", "link": "-> edit",
		"to-link": "f", "to-folder": "f", "to-file/x": "x", "same": "s",
	}
	crashReturned = layout{
		"edit": "new", "merge": lines("A 2 3"), "new/add": "a", "mode": "+x m", "link": "-> mode",
		"to-link": "-> edit", "to-folder/y": "y", "to-file": "f", "same": "s",
	}
	crashOld = crashSent.with(layout{"merge": lines("1 2 C")})
	crashNew = crashReturned.with(layout{"merge": lines("A 2 C")})
)

// A trial is that result's landing, or its undo, on some kind of filesystem.
type trial struct {
	undoing, plainRenames bool
}

func eachTrial(t *testing.T, test func(*testing.T, trial)) {
	t.Parallel()
	for name, tr := range map[string]trial{"apply": {}, "undo": {undoing: true}, "apply with plain renames": {plainRenames: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, tr)
		})
	}
}

func (tr trial) setUp(t *testing.T, dir string) (s *scene, act action, from, to layout) {
	s = newScene(t, dir, crashSent, crashReturned, crashOld)
	if !tr.undoing {
		return s, apply, crashOld, crashNew
	}
	s.lands(apply)
	return s, undo, crashNew, crashOld
}

// A saboteur fails operation number at. If it is deadly it also fails all that
// follow, which leaves the disk as a killed process would.
type saboteur struct {
	trial
	at     int
	deadly bool
	count  int
}

func (f *saboteur) intercept(op, _ string) error {
	if f.plainRenames && (op == "exchange" || op == "move") {
		return unix.EINVAL
	}
	if f.count++; f.count == f.at || f.deadly && f.count > f.at {
		return unix.ENOSPC
	}
	return nil
}

func (f *saboteur) struck() bool { return f.count >= f.at }

// expectWhole recovers, and checks that the checkout and the record agree on one side.
func (tr trial) expectWhole(s *scene, when string, from, to layout) (finished bool) {
	s.t.Helper()
	recovery := s.recover()
	finished = (len(s.landed()) > 0) != tr.undoing
	if finished {
		s.expect(when, to)
	} else {
		s.expect(when, from)
	}
	if recovery != nil && (recovery.Run != s.Run || recovery.Undo != tr.undoing || recovery.Finished != finished || recovery.Kept != nil) {
		s.t.Fatalf("%s: recovered %+v", when, recovery)
	}
	if waste, _ := filepath.Glob(filepath.Join(s.Dir, recordName+".*")); waste != nil {
		s.t.Fatalf("%s: left %q", when, waste)
	}
	return finished
}

func TestPromise4FailAtEveryOperation(t *testing.T) { eachTrial(t, sabotageEach(false)) }

func TestPromise4DieAtEveryOperation(t *testing.T) { eachTrial(t, sabotageEach(true)) }

func sabotageEach(deadly bool) func(*testing.T, trial) {
	return func(t *testing.T, tr trial) {
		dir := memoryDir(t)
		for n := 1; ; n++ {
			s, act, from, to := tr.setUp(t, dir)
			enemy, when := &saboteur{trial: tr, at: n, deadly: deadly}, fmt.Sprint("operation ", n)
			outcome, err := s.try(act, enemy.intercept)
			if !enemy.struck() {
				s.check(err)
				s.expect("unhindered", to)
				return
			}
			if !errors.Is(err, unix.ENOSPC) || len(outcome.Conflicts) > 0 {
				t.Fatalf("%s: %+v, %v", when, outcome, err)
			}
			if message := fault.From(err, 0).Message; strings.Contains(message, "as it was") {
				s.expect(message, from)
			} else if !deadly && Interrupted(s.state) && !strings.Contains(message, "is complete") {
				t.Fatalf("%s: one failure was not rolled back: %s", when, message)
			}
			if !tr.expectWhole(s, when, from, to) && n%8 == 0 {
				s.lands(act)
				s.expect(when+", then again", to)
			}
		}
	}
}

// dieAt leaves the disk as a process killed just before the first such operation would.
func (tr trial) dieAt(s *scene, act action, op, name string) {
	enemy := &saboteur{trial: tr, at: 1 << 30, deadly: true}
	_, _ = s.try(act, func(gotOp, gotName string) error {
		if gotOp == op && gotName == name {
			enemy.at = 0
		}
		return enemy.intercept(gotOp, gotName)
	})
	if !Interrupted(s.state) {
		s.t.Fatalf("there was no %s of %s", op, name)
	}
}

func cleanStagingDirs(s *scene) {
	stagingDirs, _ := filepath.Glob(s.path(".ferry-landing-*"))
	for _, stagingDir := range stagingDirs {
		s.check(os.RemoveAll(stagingDir))
	}
}

func TestPromise4DieAtEveryOperationOfRecovery(t *testing.T) {
	eachTrial(t, func(t *testing.T, tr trial) {
		dir := memoryDir(t)
		for _, c := range []struct {
			op, name         string
			cleaned, commits bool
		}{
			{op: "phase", name: string(committed)},
			{op: "phase", name: string(committed), cleaned: true},
			{op: "unlink", name: stagingMark, commits: true},
		} {
			for n := 1; ; n++ {
				s, act, from, to := tr.setUp(t, dir)
				if tr.dieAt(s, act, c.op, c.name); c.cleaned {
					cleanStagingDirs(s)
				}
				enemy, when := &saboteur{trial: tr, at: n, deadly: true}, fmt.Sprintf("%+v, operation %d", c, n)
				_, _ = s.try(func(*scene, *Checkout) (Outcome, error) { return Outcome{}, nil }, enemy.intercept)
				if tr.expectWhole(s, when, from, to) != c.commits {
					t.Fatalf("%s: recovery went the wrong way", when)
				}
				if !enemy.struck() {
					break
				}
			}
		}
	})
}

// The commit's byte is written but its sync fails, and the process dies in the rollback.
func TestPromise4DieAtEveryOperationAfterAFailedCommit(t *testing.T) {
	t.Parallel()
	dir := memoryDir(t)
	for n := 1; ; n++ {
		s, act, from, to := trial{}.setUp(t, dir)
		enemy, sinceCommit := &saboteur{at: n, deadly: true}, 0
		_, _ = s.try(act, func(op, name string) error {
			if sinceCommit > 0 || op == "phase" && name == string(committed) {
				sinceCommit++
			}
			switch sinceCommit {
			case 0, 1:
				return nil
			case 2:
				return unix.EIO
			}
			return enemy.intercept(op, name)
		})
		if (trial{}).expectWhole(s, fmt.Sprint("operation ", n), from, to); !enemy.struck() {
			return
		}
	}
}

func TestPromise4EditsAfterACrashAreKept(t *testing.T) {
	edits := layout{"edit": "mine", "merge": "mine", "delete": "mine", "new/add": "mine", "new/more": "mine"}
	eachTrial(t, func(t *testing.T, tr trial) {
		dir := memoryDir(t)
		for n := 1; ; n++ {
			s, act, from, to := tr.setUp(t, dir)
			enemy := &saboteur{trial: tr, at: n, deadly: true}
			if _, _ = s.try(act, enemy.intercept); !enemy.struck() {
				return
			}
			overwritten := s.read()["edit"]
			s.write(edits)
			recovery, want := s.recover(), from
			if (len(s.landed()) > 0) != tr.undoing {
				want = to
			} else if overwritten == to["edit"] {
				if !slices.Contains(recovery.Kept, "edit") || !slices.Contains(s.saved(), "files/edit: "+from["edit"]) {
					t.Fatalf("operation %d: recovered %+v, saved %q", n, recovery, s.saved())
				}
			}
			s.expect(fmt.Sprint("operation ", n), want.with(edits))
		}
	})
}

// The user saves a file at each moment of a landing in turn: in place, at the
// same size and time, or by a new file where one is about to be added.
func TestPromise4AnEditDuringALandingIsKept(t *testing.T) {
	t.Parallel()
	dir := memoryDir(t)
	sent, returned := layout{"a": "1", "edit": "old", "delete": "old", "d/x": "x"}, layout{"a": "2", "edit": "new", "add": "new"}
	for _, path := range []string{"edit", "delete", "add", "d/mine"} {
		for n := 1; ; n++ {
			s, count := newScene(t, dir, sent, returned, sent), 0
			outcome, err := s.try(apply, func(string, string) error {
				if count++; count == n {
					before := s.stat(path)
					if s.write(layout{path: "own"}); before.Exists() {
						s.check(unix.UtimesNano(s.path(path), []unix.Timespec{before.stamp.modified, before.stamp.modified}))
					}
				}
				return nil
			})
			if s.check(err); count < n {
				break
			}
			want := returned
			if len(outcome.Conflicts) > 0 {
				want = sent
			}
			s.expect(fmt.Sprintf("%s saved at operation %d", path, n), want.with(layout{path: "own"}))
		}
	}
}

func TestPromise4TwoRacingEditsAreBothKept(t *testing.T) {
	s := newScene(t, t.TempDir(), layout{"f": "old"}, layout{"f": "new"}, layout{"f": "old"})
	edits := []string{"just before the swap", "just after it"}
	_, err := s.try(apply, func(op, _ string) error {
		if len(edits) == 2 && op == "exchange" || len(edits) == 1 && op == "sync" {
			s.write(layout{"f": edits[0]})
			edits = edits[1:]
		}
		return nil
	})
	if got := slices.Sorted(maps.Values(s.read())); err == nil || !slices.Equal(got, []string{"just after it", "just before the swap"}) {
		t.Errorf("the checkout holds %q, after %v", got, err)
	}
}

func TestPromise4CancelRollsBack(t *testing.T) {
	s, _, from, _ := trial{}.setUp(t, t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := s.try(func(s *scene, c *Checkout) (Outcome, error) { return c.Apply(ctx, s.Request) }, func(op, _ string) error {
		if op == "exchange" {
			cancel()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	s.expect("cancelled", from)
}

// A loss of power cannot be staged here, so this pins the order that survives one.
func TestPromise4WritesAreDurableInOrder(t *testing.T) {
	s := newScene(t, t.TempDir(), layout{"d/f": "1"}, layout{"d/f": "2"}, layout{"d/f": "1"})
	s.check(os.MkdirAll(s.Dir, 0o700))
	var trace []string
	_, err := s.try(apply, func(op, name string) error {
		if op != "write" && op != "flush" && op != "chown" {
			name = filepath.Base(name)
			for _, temporary := range []string{".ferry-landing-", "saved-", "landed."} {
				if strings.HasPrefix(name, temporary) {
					name = temporary
				}
			}
			trace = append(trace, op+" "+name)
		}
		return nil
	})
	s.check(err)
	rest := strings.Join(trace, ", ")
	for _, want := range []string{
		"create landing.journal, sync landing.journal, sync state, mkdir .ferry-landing-",
		"create saved-, create 0, create landed., " +
			"sync ., sync .ferry-landing-, sync 0, sync saved-, sync landed., sync r1, sync state, sync landing.journal",
		"phase w, sync landing.journal, exchange f",
		"sync .ferry-landing-, sync d, phase c, sync landing.journal, rename landed",
		"rmdir .ferry-landing-, sync r1, sync ., unlink landing.journal",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("missing or out of order: %s\nin: %s", want, strings.Join(trace, ", "))
		}
	}
}

func TestPromise4ADamagedJournalIsNotGuessedAt(t *testing.T) {
	s, act, _, _ := trial{}.setUp(t, t.TempDir())
	trial{}.dieAt(s, act, "exchange", "mode")
	before, path := s.read(), filepath.Join(s.state, journalName)
	whole, err := os.ReadFile(path)
	s.check(err)
	for _, damaged := range []string{string(whole[:len(whole)-1]), strings.Replace(string(whole), "journal 1", "journal 2", 1)} {
		s.check(os.WriteFile(path, []byte(damaged), 0o600))
		if _, err := Lock(t.Context(), s.root, s.state); err == nil {
			t.Fatal("it was accepted")
		}
		s.expect("refused", before)
	}
}

func TestPromise4AKilledProcessIsRecovered(t *testing.T) {
	const variable = "LANDING_TEST_VICTIM"
	if order := os.Getenv(variable); order != "" {
		dir, last, _ := strings.Cut(order, "\n")
		_, err := sceneIn(t, dir, crashSent, crashReturned).try(apply, func(op, name string) error {
			if op+" "+name == last {
				_ = unix.Kill(os.Getpid(), unix.SIGKILL)
				select {}
			}
			return nil
		})
		t.Fatalf("still alive: %v", err)
	}
	for last, commits := range map[string]bool{"phase w": false, "exchange merge": false, "phase c": false, "unlink " + stagingMark: true} {
		dir := t.TempDir()
		s, _, from, to := trial{}.setUp(t, dir)
		victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		victim.Env = append(os.Environ(), variable+"="+dir+"\n"+last)
		if out, err := victim.CombinedOutput(); err == nil || victim.ProcessState.Exited() || !Interrupted(s.state) {
			t.Fatalf("%s: %v\n%s", last, err, out)
		}
		if (trial{}).expectWhole(s, last, from, to) != commits {
			t.Errorf("%s: recovery went the wrong way", last)
		}
	}
}

func FuzzJournal(f *testing.F) {
	data, _ := appendFrame(append(firstLine("journal"), byte(swapping)), intent{Token: "t", Tops: []string{""}})
	data, _ = appendFrame(data, []step{{Path: "f"}})
	f.Add(data)
	f.Add(firstLine("journal"))
	f.Fuzz(func(_ *testing.T, data []byte) { _ = new(journal).parse(data) })
}
