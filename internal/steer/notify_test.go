package steer

import (
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/alert"
)

func TestHowANotifyCommandEnds(t *testing.T) {
	for _, c := range []struct {
		command string
		limit   time.Duration
		want    string
	}{
		{`grep -q '"event":"idle"'`, time.Minute, ""},
		{"sleep 2 &", time.Minute, ""},
		{"exit 3", time.Minute, "exit status 3"},
		{"yes early | head -n 10000 >&2; echo last >&2; exit 1", time.Minute, "early\nlast"},
		{"sleep 1000 & sleep 1000", 50 * time.Millisecond, "killed after 50ms"},
	} {
		got := ""
		if err := runCommand(t.Context(), c.command, alert.Notification{Event: alert.Idle}, c.limit); err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, c.want) || (got == "") != (c.want == "") || len(got) > 400 {
			t.Errorf("%s: got %q, want %q", c.command, got, c.want)
		}
	}
}
