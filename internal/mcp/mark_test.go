package mcp

import (
	"path/filepath"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/testbed"
)

// A serverSetUp is the lines of a user's config, and the flags of a server.
type serverSetUp struct {
	config string
	flags  ferry.Options
}

func (s serverSetUp) marks(t *testing.T) []string {
	t.Helper()
	dir := t.TempDir()
	testbed.Write(t, dir, map[string]string{"config.toml": s.config})
	t.Setenv("FERRY_CONFIG", filepath.Join(dir, "config.toml"))
	cfg, err := config.Load("", "")
	if err != nil {
		t.Fatal(err)
	}
	return marksOf(config.Folder{Root: "/project"}, s.flags, cfg)
}

func TestServersShareAMarkOnlyWithTheSameRights(t *testing.T) {
	net := func(rules ...string) ferry.Options { return ferry.Options{Network: ferry.Network{Allow: rules}} }
	box := func(kind, image string) ferry.Options {
		return ferry.Options{Sandbox: ferry.Sandbox{Kind: kind, Image: image}}
	}
	var none ferry.Options
	for name, c := range map[string]struct {
		a, b serverSetUp
		same bool
	}{
		"another order":           {serverSetUp{"", net("a.test", "b.test")}, serverSetUp{"", net("b.test", "a.test")}, true},
		"a switch that is off":    {serverSetUp{"run.hold = false", none}, serverSetUp{"", none}, true},
		"one more rule":           {serverSetUp{"", net("a.test")}, serverSetUp{"", net("a.test", "b.test")}, false},
		"a rule in the config":    {serverSetUp{"run.net = ['public']", none}, serverSetUp{"", none}, false},
		"a glob in the config":    {serverSetUp{"run.allow = ['.env']", none}, serverSetUp{"", none}, false},
		"a folder of a toolchain": {serverSetUp{"tools.x.lend = ['/a']", none}, serverSetUp{"tools.x.hide = ['/a']", none}, false},
		"an image set aside":      {serverSetUp{"run.image = 'x'", box("ns", "")}, serverSetUp{"run.sandbox = 'ns'", box("", "x")}, false},
		"a flag that turns the config's switch off": {
			serverSetUp{"run.hold = true", ferry.Options{Hold: new(false)}}, serverSetUp{"run.hold = true", none}, false,
		},
	} {
		if same := c.a.marks(t)[0] == c.b.marks(t)[0]; same != c.same {
			t.Errorf("%s: the marks are the same: %t", name, same)
		}
	}
}

func TestAnOptionThatFormat1LackedOwnsNothingOfIt(t *testing.T) {
	if marks := (serverSetUp{flags: ferry.Options{NoProjectConfig: new(true)}}).marks(t); len(marks) != 1 {
		t.Errorf("the marks are %q", marks)
	}
}
