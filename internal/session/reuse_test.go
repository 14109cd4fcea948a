package session

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/testbed"
)

// newResolver returns a function that works out the Spec of a session, always in the same plain folder.
func newResolver(t *testing.T) func(settings.Values) *spec.Spec {
	base := t.TempDir()
	testbed.Write(t, base, map[string]string{"config.toml": "run.net = ['c.test']", "project/file": "", "other/file": ""})
	t.Setenv("HOME", filepath.Join(base, "home"))
	t.Setenv("FERRY_CONFIG", filepath.Join(base, "config.toml"))
	return func(options settings.Values) *spec.Spec {
		t.Helper()
		c, err := call.Begin(t.Context(), call.Caller{Dir: filepath.Join(base, "project"), StateDir: filepath.Join(base, "state")})
		if err == nil {
			c, err = c.FindCheckout(t.Context())
		}
		if err != nil {
			t.Fatal(err)
		}
		s, err := spec.Resolve(t.Context(), c, spec.Request{Options: options, IsSession: true})
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
}

func TestWhichSettingsKeepASessionFromBeingReused(t *testing.T) {
	type values = settings.Values
	net := func(rules ...string) values { return values{Network: settings.Network{Allow: rules}} }
	source := func(path string) values { return values{Sources: []settings.Source{{Path: path}}} }
	file := func(text string) values { return values{Files: []settings.File{{Dest: "f", Content: []byte(text)}}} }
	resolve := newResolver(t)
	for name, c := range map[string]struct {
		first, second values
		want          []string
	}{
		"rules in another order":     {net("a.test", "b.test"), net("b.test", "a.test"), nil},
		"a rule that the config has": {values{}, net("c.test"), nil},
		"defaults spelt out":         {values{}, values{Idle: time.Hour, Hold: new(false), Sandbox: settings.Sandbox{Kind: "ns"}}, nil},
		"a fresh workspace":          {values{}, values{Fresh: new(true)}, nil},
		"a path spelt another way":   {source("../other"), source("../other/"), nil},
		"one rule fewer":             {net("a.test"), values{}, []string{"network"}},
		"another value":              {values{Env: []string{"A=1"}}, values{Env: []string{"A=2"}}, []string{"variables"}},
		"another content":            {file("a"), file("b"), []string{"sources, mounts or files"}},
		"a limit":                    {values{}, values{Sandbox: settings.Sandbox{Pids: 100}}, []string{"sandbox"}},
	} {
		run := new(runs.Run)
		run.Session.Options = storedOptions(resolve(c.first), c.first, run.ID)
		if got := differingSubjects(run, resolve(c.second), c.second); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestASessionStoresSecretsOnlyAsSaltedDigests(t *testing.T) {
	options := settings.Values{
		Env:     []string{"A=private"},
		Files:   []settings.File{{Dest: "f", Content: []byte("private")}},
		Network: settings.Network{UpstreamProxy: "http://user:private@proxy.test:3128"},
		Tools:   settings.Tools{Setup: "login private"},
	}
	s := newResolver(t)(options)
	stored := storedOptions(s, options, "one id")
	if strings.Contains(fmt.Sprint(stored), "private") {
		t.Errorf("the record would hold %q", stored)
	}
	salted := stored.Differences(storedOptions(s, options, "another id"))
	if !slices.Equal(salted, []string{"env", "file", "setup", "upstream-proxy"}) {
		t.Errorf("the salted options are %q", salted)
	}
}
