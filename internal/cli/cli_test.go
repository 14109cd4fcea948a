package cli

import (
	"strings"
	"testing"
)

func TestAWrongCountOfArgumentsIsAnsweredWithTheUsage(t *testing.T) {
	for line, want := range map[string]string{
		"session pull":   "too few arguments; the usage is: ferry session pull NAME [flags] / for example: ferry session pull dev",
		"nodes add big":  "too few arguments; the usage is: ferry nodes add NAME",
		"nodes rm a b":   "too many arguments; the usage is: ferry nodes rm NAME",
		"version please": "too many arguments; the usage is: ferry version",
		"session nosuch": `unknown command "nosuch"`,
	} {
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
}
