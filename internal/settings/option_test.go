package settings

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// flags returns the values of a command line such as "--hold --on=big".
func flags(t *testing.T, line string) Values {
	t.Helper()
	var values Values
	for word := range strings.FieldsSeq(line) {
		name, text, hasValue := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		if !hasValue {
			text = "true"
		}
		i := slices.IndexFunc(Options(), func(o Option) bool { return o.Name == name })
		if i < 0 {
			t.Fatalf("there is no flag %s", word)
		}
		if err := Options()[i].SetFlag(&values, text); err != nil {
			t.Fatalf("%s: %v", word, err)
		}
	}
	return values
}

func TestOver(t *testing.T) {
	for _, c := range []struct{ name, defaults, given, want string }{
		{"what is unset comes from the defaults", "--on=big --pids=100 --hold", "", "--on=big --pids=100 --hold"},
		{"a value replaces its default", "--on=big --pids=100 --cpus=2", "--on=far --pids=200", "--on=far --pids=200 --cpus=2"},
		{"a switch that is off beats one that is on", "--hold --capture", "--hold=false", "--hold=false --capture"},
		{"no timeout beats a timeout", "--timeout=1h", "--timeout=0", "--timeout=0"},
		{"lists add up, defaults first", "--env=A --net=a.example", "--env=B --net=none", "--env=A --env=B --net=a.example --net=none"},
		{"lists of places add up", "--mount=/a:rw --sync=/s", "--mount=/b", "--mount=/a:rw --mount=/b --sync=/s"},
		{"flags with no key are kept", "", "--detach --ref=HEAD --check=make", "--detach --ref=HEAD --check=make"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if diff := cmp.Diff(flags(t, c.want), flags(t, c.given).Over(flags(t, c.defaults))); diff != "" {
				t.Errorf("(-want +got)\n%s", diff)
			}
		})
	}
}

func TestOverSharesNoListWithItsInputs(t *testing.T) {
	defaults := Values{Env: []string{"A"}}
	given := Values{Allow: []string{"a"}}
	merged := given.Over(defaults)
	merged.Env[0] = "changed"
	merged.Allow[0] = "changed"
	if defaults.Env[0] != "A" || given.Allow[0] != "a" {
		t.Errorf("the inputs are now %q and %q", defaults.Env, given.Allow)
	}
}

func TestValidate(t *testing.T) {
	for _, c := range []struct {
		values Values
		want   string
	}{
		{Values{}, ""},
		{Values{Timeout: -1, History: "Full", Sandbox: Sandbox{Kind: "docker", CapAdd: []string{"cap_net_raw"}, CPUs: 0.01}}, ""},
		{Values{Timeout: -time.Second}, "a limit cannot be negative"},
		{Values{Idle: -1}, "a limit cannot be negative"},
		{Values{MaxSize: -1}, "a limit cannot be negative"},
		{Values{History: "all"}, `--history: "all" is not an amount of history`},
		{Values{Command: []string{"a", "\x00"}}, "an argument or variable holds a NUL byte"},
		{Values{Check: "\x00"}, "an argument or variable holds a NUL byte"},
		{Values{Env: []string{"A=\x00"}}, "an argument or variable holds a NUL byte"},
		{Values{Env: []string{"=a"}}, "a variable has no name"},
		{Values{Sandbox: Sandbox{Kind: "vm"}}, `"vm" is no kind of sandbox`},
		{Values{Sandbox: Sandbox{Image: "--privileged"}}, `"--privileged" is no name of an image`},
		{Values{Sandbox: Sandbox{Image: "a b"}}, `"a b" is no name of an image`},
		{Values{Sandbox: Sandbox{CapAdd: []string{"ALL"}}}, `"ALL" is no capability`},
		{Values{Sandbox: Sandbox{Memory: 1}}, `"1" is too little memory to start a command`},
		{Values{Sandbox: Sandbox{CPUs: math.NaN()}}, `"NaN" is no number of processors`},
		{Values{Sandbox: Sandbox{Pids: -5}}, `"-5" is no limit on processes`},
		{Values{Tools: Tools{Setup: "\x00"}}, "--setup holds a NUL byte"},
		{Values{Tools: Tools{Folders: []string{""}}}, "--tool is empty"},
	} {
		got := ""
		if err := c.values.Validate(); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestRefusedInPlace(t *testing.T) {
	for line, want := range map[string]string{
		"": "",
		"--env=A --name=n --timeout=1s --idle=1h --max-size=1G": "",
		"--include=a --allow=b --no-project-config":             "",
		"--net-advisory --hold=false --capture=false":           "",
		"--sandbox=auto --agent=none":                           "",
		"--sandbox=none":                                        "",
		"--sandbox=ns":                                          "--sandbox",
		"--agent=codex":                                         "--agent",
		"--env=A --hold":                                        "--hold",
		"--withhold=a":                                          "--withhold",
		"--mount=/a":                                            "--mount",
		"--pids=100":                                            "--pids",
		"--detach":                                              "-d",
		"--publish=80":                                          "-p",
	} {
		if got := flags(t, line).RefusedInPlace(); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestARowThatSaysNothingOfTrustNeedsIt(t *testing.T) {
	for _, line := range []string{"--hold", "--pids=100", "--withhold=a", "--net=none", "--history=none"} {
		project := flags(t, line)
		var user Values
		whole := true
		for _, option := range Options() {
			option.Project = 0
			whole = option.Tighten(&user, project) && whole
		}
		if whole || !cmp.Equal(user, Values{}) {
			t.Errorf("%s counted without trust", line)
		}
	}
}

func TestEachTrustRuleFitsItsOption(t *testing.T) {
	for _, option := range Options() {
		fits := map[TrustRule][]Syntax{
			OnlyOn: {Switch}, OnlyOff: {Switch}, OnlyLower: {Quantity, Number}, OnlyPositive: {WithheldGlobs}, OnlyNone: {List},
		}[option.Project]
		if fits != nil && !slices.Contains(fits, option.Syntax()) {
			t.Errorf("--%s has a trust rule for another type of value", option.Name)
		}
	}
}
