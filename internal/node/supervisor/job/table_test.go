//go:build linux

package job

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

func TestWhatAJobTakesFromItsSandbox(t *testing.T) {
	defaults := protocol.Command{Args: []string{"main"}, Dir: "/workspace/tree", Env: []string{"A=1"}, Timeout: time.Hour, NoInput: true}
	copying := []string{protocol.Program, protocol.PackVerb}
	for name, c := range map[string]struct{ given, want protocol.Command }{
		"folder, variables and timeout, and no more": {
			protocol.Command{},
			protocol.Command{Dir: "/workspace/tree", Env: []string{"A=1"}, Timeout: time.Hour},
		},
		"its own come last": {
			protocol.Command{Dir: "sub", Env: []string{"A=2"}, Timeout: time.Second},
			protocol.Command{Dir: "/workspace/tree/sub", Env: []string{"A=1", "A=2"}, Timeout: time.Second},
		},
		"a full path and no limit": {
			protocol.Command{Dir: "/tmp", Timeout: protocol.NoTimeout},
			protocol.Command{Dir: "/tmp", Env: []string{"A=1"}, Timeout: protocol.NoTimeout},
		},
		"a copy has no timeout": {
			protocol.Command{Args: copying},
			protocol.Command{Args: copying, Dir: "/workspace/tree", Env: []string{"A=1"}},
		},
	} {
		if got := withDefaults(c.given, defaults); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWhichNewJobsATableTakes(t *testing.T) {
	table := NewTable(filepath.Join(t.TempDir(), "jobs"), nil)
	want := func(id, want string) {
		t.Helper()
		got := "taken"
		if _, reply := table.add(id); reply.Over {
			got = "over"
		} else if reply.Fault != nil {
			got = "refused"
		}
		if got != want {
			t.Errorf("%q is %s, want %s", id, got, want)
		}
	}
	want(state.Key("early"), "over")
	table.Open(nil, protocol.Command{})
	want(state.Key("one"), "taken")
	want(state.Key("one"), "refused")
	want("../outside", "refused")
	table.Kill()
	want(state.Key("late"), "over")
}

func TestATableKeepsTheOutputOfItsLatestJobs(t *testing.T) {
	table := NewTable(t.TempDir(), nil)
	table.Open(nil, protocol.Command{})
	finish := func(name string, keep bool) string {
		id := state.Key(name)
		table.add(id)
		table.retire(id, keep)
		return id
	}
	var kept []string
	for i := range keptJobs + 1 {
		kept = append(kept, finish(strconv.Itoa(i), true))
	}
	finish("seen to its end", false)
	if got, want := slices.Sorted(maps.Keys(table.consoles)), slices.Sorted(slices.Values(kept[1:])); !slices.Equal(got, want) {
		t.Errorf("it has %q, want %q", got, want)
	}
	if got, want := len(state.Names(table.dir)), keptJobs*len(logNames); got != want {
		t.Errorf("%d logs are left, want %d", got, want)
	}
}

func TestATableIsIdleFromItsLastUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(t.TempDir(), nil)
		table.Open(nil, protocol.Command{})
		wantWait := func(after, want time.Duration) {
			t.Helper()
			time.Sleep(after)
			if wait, closed := table.CloseIfIdle(time.Hour); wait != want || closed != (want == 0) || closed == table.IsOpen() {
				t.Errorf("it waits %v (closed: %v), want %v", wait, closed, want)
			}
		}
		done := table.Use()
		wantWait(2*time.Hour, time.Hour)
		done()
		wantWait(20*time.Minute, 40*time.Minute)
		wantWait(40*time.Minute, 0)
	})
}
