package settings

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCanonicalFormsDifferOnlyInWhatMatters(t *testing.T) {
	for _, c := range []struct{ a, b, differences string }{
		{"", "--hold=false --history=Auto --max-size=4GiB --timeout=0 --idle=60m --sandbox=auto", ""},
		{"--net=a.test --net=b.test --hold", "--hold --net=B.test,a.test --net=a.test", ""},
		{"--net=a.test --net=none", "--net=none", ""},
		{"--net=none --net=a.test", "--net=a.test", ""},
		{"--net=none", "", "net"},
		{"--net=a.test", "--net=a.test --net=b.test", "net"},
		{"--env=A=1 --env=B", "--env=B --env=A=1", ""},
		{"--env=A=1 --env=A=2", "--env=A=2 --env=A=1", "env"},
		{"--withhold=a --withhold=b --withhold=!c", "--withhold=b --withhold=a --withhold=!c", ""},
		{"--withhold=a* --withhold=!ab", "--withhold=!ab --withhold=a*", "withhold"},
		{"--env-file=a --env-file=b", "--env-file=b --env-file=a", "env-file"},
		{"--cap-add=cap_net_raw --cap-add=CHOWN", "--cap-add=CHOWN --cap-add=NET_RAW", ""},
		{"--mount=/a --mount=/b --publish=1 --publish=2", "--publish=2 --mount=/b:ro --mount=/a --publish=1", ""},
		{"--mount=/a", "--mount=/a:rw", "mount"},
		{"--pids=100 --hold", "--pids=101 --capture", "capture hold pids"},
	} {
		got := flags(t, c.a).Canonical().Differences(flags(t, c.b).Canonical())
		if strings.Join(got, " ") != c.differences {
			t.Errorf("%q and %q differ in %q, want %q", c.a, c.b, got, c.differences)
		}
	}
}

// Users' sessions are stored in this form, so the texts on the right must never change.
func TestTheCanonicalFormStaysAsItIs(t *testing.T) {
	values := flags(t, "--on=big --history=007 --max-size=1K --timeout=90s --hold --no-workspace --cpus=1.5 --env=B --env=A=1 "+
		"--source=/s:n --mount=/m:rw --file=/f:d --sync=/y --net=b,a")
	want := Canonical{
		"on": {"big"}, "history": {"7"}, "max-size": {"1024"}, "timeout": {"1m30s"}, "hold": {"true"}, "no-workspace": {"true"},
		"cpus": {"1.5"}, "env": {"A=1", "B"}, "net": {"a", "b"},
		"source": {`"/s" "n"`}, "mount": {`"/m" "" "true"`}, "file": {`"/f" "d" ""`}, "sync": {`"/y" ""`},
	}
	if diff := cmp.Diff(want, values.Canonical()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
