package fleet

import (
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/testbed"
)

func TestSelect(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("FERRY_CONFIG", "")
	testbed.Write(t, home, map[string]string{"ferry/config.toml": `
		[nodes.a]
		ssh = "a.test"
		[nodes.b]
		address = "ssh://b.test"
		roles = ["gpu"]
		[clusters.c]
		namespace = "ml"`})
	cfg, err := config.Load("", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for on, want := range map[string]string{
		"":                "a b",
		"any":             "a b",
		"role:gpu":        "b",
		"a":               "a, named",
		"local":           "local, named",
		"c":               "c, named",
		"ssh://me@d.test": "ssh://me@d.test, named",
		"k8s://prod/ml":   "k8s://prod/ml, named",
		"c, any,local":    "c, then a b, then local",
		"role:none":       `no node matches "role:none"`,
		"other://d":       `there is no node "other://d"`,
		"ssh://a:b:c":     `--on: "a:b:c" is not an SSH destination: it has more than one ':'`,
	} {
		if got := describe(Select(on, cfg)); got != want {
			t.Errorf("--on %q: got %q, want %q", on, got, want)
		}
	}
}

func describe(selection Selection, err error) string {
	if err != nil {
		return err.Error()
	}
	var groups []string
	for _, group := range selection.Groups {
		var names []string
		for _, node := range group {
			names = append(names, node.Name)
		}
		groups = append(groups, strings.Join(names, " "))
	}
	text := strings.Join(groups, ", then ")
	if selection.Named {
		text += ", named"
	}
	return text
}
