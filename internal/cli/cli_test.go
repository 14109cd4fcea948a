package cli

import (
	"strings"
	"testing"
)

func wantRefusal(t *testing.T, line, want string) {
	t.Helper()
	root := Verbs()
	root.SetArgs(strings.Fields(line))
	verb, err := root.ExecuteC()
	if err == nil {
		t.Fatalf("%q is no error", line)
	}
	if failure := asError(err, verb); !strings.HasPrefix(failure.Message+" / "+failure.Hint, want) {
		t.Errorf("%q: got %+v, want %q", line, failure, want)
	}
}

func TestAWrongCountOfArgumentsIsAnsweredWithTheUsage(t *testing.T) {
	for line, want := range map[string]string{
		"session pull":   "too few arguments; the usage is: ferry session pull NAME [flags] / for example: ferry session pull dev",
		"nodes add big":  "too few arguments; the usage is: ferry nodes add NAME",
		"nodes rm a b":   "too many arguments; the usage is: ferry nodes rm NAME",
		"version please": "too many arguments; the usage is: ferry version",
		"session nosuch": `unknown command "nosuch"`,
	} {
		wantRefusal(t, line, want)
	}
}

func TestAMistakeInAFlagNamesTheFlag(t *testing.T) {
	for line, want := range map[string]string{
		"run --timeout 5 true":     `--timeout: "5" is not a duration / write a number with a unit`,
		"run --hold=maybe true":    `--hold cannot be "maybe" / see `,
		"run -n two true":          `--attempts cannot be "two" / see `,
		"run -n 2 -t true":         "--attempts and --tty do not go together / leave out one",
		"apply --markers --theirs": "--markers and --theirs do not go together / leave out one",
	} {
		wantRefusal(t, line, want)
	}
}

func TestJSONEscapesWhatATerminalWouldObey(t *testing.T) {
	const given, want = "é\x1b\x7f\u009b\u202e\U000e0001<", `"é\u001b\u007f\u009b\u202e\udb40\udc01<"`
	if got := string(encodeJSON([]string{given})); got != "[\n  "+want+"\n]\n" {
		t.Errorf("got %q", got)
	}
}

func TestAPagerThatCannotStartIsAnError(t *testing.T) {
	for command, starts := range map[string]bool{"exit 0": true, "exit 2": true, "no-such-pager 2>/dev/null": false} {
		t.Setenv("FERRY_PAGER", command)
		out := newPager()
		_, err := out.Write(make([]byte, 1<<20))
		if err := out.close(err); (err == nil) != starts {
			t.Errorf("%s: got %v", command, err)
		}
	}
}
