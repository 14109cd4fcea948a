package alert

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBetween(t *testing.T) {
	working, waiting, idle := Sight{Activity: "working"}, Sight{Activity: "waiting"}, Sight{Activity: "idle"}
	blocked := Sight{Blocked: []string{"a.test"}, Unblock: []string{"a.test"}}
	for name, c := range map[string]struct {
		before, now Sight
		want        []string
	}{
		"work begins":                  {Sight{}, working, nil},
		"a question":                   {working, waiting, []string{"waiting: is waiting for you"}},
		"a question at the first look": {Sight{}, waiting, []string{"waiting: is waiting for you"}},
		"the question stands":          {waiting, waiting, nil},
		"the work is done":             {working, idle, []string{"idle: has stopped working, and is idle"}},
		"idle from the start":          {Sight{}, idle, nil},
		"idle after the user's answer": {waiting, idle, nil},
		"a refusal":                    {Sight{}, blocked, []string{"blocked: was blocked from a.test"}},
		"the refusal stands":           {blocked, blocked, nil},
		"the host is allowed":          {blocked, Sight{}, nil},
		"another port of a blocked host": {blocked, Sight{Blocked: blocked.Blocked, Unblock: []string{"a.test", "a.test:22"}},
			[]string{"blocked: was blocked from a.test:22"}},
		"hosts with escapes": {Sight{}, Sight{Blocked: []string{"\x1b[2J", "b"}}, []string{`blocked: was blocked from \x1b[2J and 1 more`}},
		"an end after a refusal": {working, Sight{Blocked: []string{"b"}, Activity: "waiting", Ended: true, ExitCode: new(3)},
			[]string{"blocked: was blocked from b", "ended: ended with exit code 3"}},
		"an end with no code": {idle, Sight{Ended: true}, []string{"ended: has ended"}},
		"after the end":       {Sight{Ended: true}, Sight{Ended: true, Blocked: []string{"b"}}, nil},
	} {
		var got []string
		for _, alert := range Between(c.before, c.now) {
			got = append(got, string(alert.Kind)+": "+alert.Text)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
