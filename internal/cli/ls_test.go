package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ferry/ferry"
)

func TestLsKeepsLiveHeldAndRecentRuns(t *testing.T) {
	var all []*ferry.Result
	add := func(id, dir string, state ferry.State, endedHoursAgo int) {
		ended := time.Now().Add(-time.Duration(endedHoursAgo) * time.Hour)
		all = append(all, &ferry.Result{ID: id, Dir: dir, State: state, EndedAt: &ended})
	}
	add("elsewhere", "/other", ferry.Running, 0)
	for i := range 11 {
		add(fmt.Sprint(i), "/here", ferry.Landed, i+1)
	}
	add("long", "/here", ferry.Unchanged, 0)
	add("held", "/here", ferry.Held, 99)
	add("live", "/here", ferry.Running, 99)
	add("damaged", "", ferry.Failed, 99)
	for dir, want := range map[string]string{
		"/here": "0 1 2 3 4 5 6 7 8 long held live damaged",
		"":      "elsewhere 0 1 2 3 4 5 6 7 8 long held live damaged",
	} {
		var ids []string
		for _, r := range worthListing(all, dir) {
			ids = append(ids, r.ID)
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("in %q it lists %s, want %s", dir, got, want)
		}
	}
}

func TestLsFitsItsColumnsAndNeverShowsAnUnknownCountAsZero(t *testing.T) {
	started := time.Now().Add(-90 * time.Minute)
	command := strings.Fields("claude -p fix the test that fails now and then")
	list := []*ferry.Result{
		{Name: "flake", Node: "local", ChangeCount: new(12), Activity: new(ferry.Waiting), Usage: &ferry.Usage{Total: 12_345}},
		{Node: "big", NodeError: &ferry.Error{}},
		{Node: "local", Finished: true, ExitCode: new(3), ChangeCount: new(0)},
	}
	for _, r := range list {
		r.ID = "0123456789ab"
		r.State = ferry.Running
		r.StartedAt = started
		r.Command = command
	}
	out := new(table)
	listRuns(out, list, false, plainWidth)
	const want = `RUN           NAME   STATE     EXIT  CHANGES  ACTIVITY     TOKENS  NODE   STARTED  COMMAND
0123456789ab  flake  running   -     12       waiting      12.3k   local  1h ago   claude -p fix th…
0123456789ab  -      running   -     ?        unreachable  -       big    1h ago   claude -p fix th…
0123456789ab  -      finished  3     0        -            -       local  1h ago   claude -p fix th…
`
	if got := string(out.bytes()); got != want || utf8.RuneCountInString(strings.Split(got, "\n")[1]) != plainWidth {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}
