//go:build linux

package conformance

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// A mark says at a test when or where it runs. It is a tier or a back end.
type mark interface{ isMark() }

func (tier) isMark()    {}
func (backend) isMark() {}

// A tier is a part of the suite that can be run by itself.
type tier string

const (
	// short marks a test for `go test -short`. It is quick, and needs only Go and git.
	short tier = "short"
	// raced marks a test in which much happens at once, for FERRY_TEST_RACE=marked.
	raced tier = "raced"
)

var (
	// chosenBackend is the name of the back end that the whole suite is to run on, or "".
	chosenBackend = os.Getenv("FERRY_TEST_BACKEND")
	// race builds ferry with the race detector if it is set, and "marked" also chooses the tier raced.
	race = os.Getenv("FERRY_TEST_RACE")
	// worlds counts those that tests have been given.
	worlds atomic.Int64
)

// locally returns a world for a test that one back end is enough for.
// That is this machine and an ordinary user, unless FERRY_TEST_BACKEND names another.
func locally(t *testing.T, marks ...mark) *world {
	t.Parallel()
	return newWorld(t, chosenOr(asUser)[0], marks...)
}

// everywhere runs a test on the quick back ends, and on those among marks. A container costs ten
// times as much as the built-in sandbox, so a test names one only if it bears on what sets that one apart.
// If FERRY_TEST_BACKEND names a back end, the test runs on that one instead.
func everywhere(t *testing.T, test func(*world), marks ...mark) {
	runOn(t, test, chosenOr(append(backendsIn(marks), asRoot, asUser, overSSH)...), marks)
}

// on runs a test that is about the back ends among marks, and holds on no others.
func on(t *testing.T, test func(*world), marks ...mark) {
	runOn(t, test, backendsIn(marks), marks)
}

func runOn(t *testing.T, test func(*world), backends []backend, marks []mark) {
	t.Parallel()
	if len(backends) == 0 {
		t.Fatal("the test names no back end")
	}
	wanted := slices.DeleteFunc(slices.Clone(backends), func(b backend) bool { return whyLeftOut(b, marks) != "" })
	if len(wanted) == 0 {
		testbed.LeaveOut(t, whyLeftOut(backends[0], marks))
	}
	for _, b := range wanted {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, b, marks...))
		})
	}
}

func backendsIn(marks []mark) (backends []backend) {
	for _, m := range marks {
		if b, ok := m.(backend); ok {
			backends = append(backends, b)
		}
	}
	return backends
}

// chosenOr returns the back end that FERRY_TEST_BACKEND names, or else the usual ones.
func chosenOr(usual ...backend) []backend {
	for _, b := range allBackends {
		if b.name == chosenBackend {
			return []backend{b}
		}
	}
	return usual
}

// checkChoice refuses a name that would leave every test out.
func checkChoice() error {
	if chosenBackend == "" || chosenOr() != nil {
		return nil
	}
	var names []string
	for _, b := range allBackends {
		names = append(names, b.name)
	}
	return fmt.Errorf("FERRY_TEST_BACKEND is %q, and must be one of %q", chosenBackend, names)
}

// admit ends a test that is outside the tier, or not on the back end, that was asked for.
func admit(t *testing.T, b backend, marks []mark) {
	t.Helper()
	if reason := whyLeftOut(b, marks); reason != "" {
		testbed.LeaveOut(t, reason)
	}
	worlds.Add(1)
}

func whyLeftOut(b backend, marks []mark) string {
	marked := func(want tier) bool { return slices.Contains(marks, mark(want)) }
	switch {
	case testing.Short() && !marked(short):
		return "the test is not marked short"
	case race == "marked" && !marked(raced):
		return "the test is not marked raced"
	case b.name == chosenBackend:
		return ""
	case chosenBackend != "":
		return "the test is about the back end " + b.name
	case testing.Short() && b.name != asUser.name:
		return "-short uses one back end"
	case race == "marked" && !slices.Contains(b.traits, builtInSandbox):
		return "the race detector is not in a container's node"
	default:
		return ""
	}
}
