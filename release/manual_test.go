package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/cli"
	"github.com/ferry/ferry/internal/testbed"
)

func TestManPagesShowTheHelpAsItIsWritten(t *testing.T) {
	groff, pages := testbed.Program(t, "groff"), manual(cli.Verbs())
	wanted := map[string][]string{
		"ferry":            {"ferry-run(1)", "83 The result is safe", ".ferry.toml A project's"},
		"ferry-run":        {"--net RULE", "*.DOMAIN", "-e, --env NAME[=VALUE]", "sh -c 'gofmt -w .'", "-C, --dir DIR"},
		"ferry-session-up": {"ferry session up NAME [flags]", "ferry-session(1)"},
	}
	for name, page := range pages {
		format := exec.Command(groff, "-man", "-ww", "-Tascii", "-P-cbou")
		var warnings strings.Builder
		format.Stdin, format.Stderr = strings.NewReader(page), &warnings
		out, err := format.Output()
		if err != nil || warnings.Len() > 0 {
			t.Errorf("%s: %v\n%s", name, err, &warnings)
		}
		for _, text := range append(wanted[name], "EXAMPLES") {
			if !strings.Contains(strings.Join(strings.Fields(string(out)), " "), text) {
				t.Errorf("%s lacks %q:\n%s", name, text, out)
			}
		}
		delete(wanted, name)
	}
	if len(wanted) > 0 {
		t.Errorf("these have no page: %v", wanted)
	}
}
