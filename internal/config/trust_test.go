package config

import (
	"slices"
	"strings"
	"testing"
)

// projectValues has, for keys of [run], what a project may write over a value of the user's.
var projectValues = []struct {
	key, user string
	// tighter values count at once, and looser ones only after `ferry trust`.
	tighter, looser []string
}{
	{"on", "'big'", nil, []string{"'far'", "''"}},
	{"history", "", []string{"'none'", "100"}, []string{"'full'", "101"}},
	{"history", "5", []string{"'none'", "4"}, []string{"'full'", "'auto'", "''", "6"}},
	{"history", "'none'", nil, []string{"'full'", "'auto'", "1"}},
	{"history", "'full'", []string{"'auto'", "20000"}, nil},
	{"max_size", "", []string{"'1G'"}, []string{"'5G'"}},
	{"max_size", "'1M'", []string{"'1K'"}, []string{"'2M'"}},
	{"timeout", "", []string{"'1000d'"}, nil},
	{"timeout", "'1h'", []string{"'1m'"}, []string{"0", "'2h'"}},
	{"idle", "", []string{"'1m'"}, []string{"'2h'"}},
	{"idle", "'10m'", []string{"'1m'"}, []string{"0", "'11m'"}},
	{"include", "", nil, []string{"['*']"}},
	{"withhold", "['a']", []string{"['b']"}, []string{"['!a']", "[' !a']", `['"!a"']`, "['!{a,b}']"}},
	{"allow", "", nil, []string{"['.env']"}},
	{"env", "", nil, []string{"['TOKEN']"}},
	{"hold", "true", nil, []string{"false"}},
	{"hold", "false", []string{"true"}, nil},
	{"strict", "true", nil, []string{"false"}},
	{"fresh", "true", nil, []string{"false"}},
	{"fresh", "", []string{"true"}, nil},
	{"source", "", nil, []string{"['../lib']"}},
	{"mount", "", nil, []string{"['/srv']"}},
	{"file", "", nil, []string{"['~/key:key']"}},
	{"sync", "", nil, []string{"['~/.ssh']"}},
	{"sandbox", "'docker'", nil, []string{"'none'", "''"}},
	{"image", "'mine'", nil, []string{"'theirs'", "''"}},
	{"entrypoint", "", nil, []string{"true"}},
	{"allow_sudo", "", nil, []string{"true"}},
	{"allow_sudo", "true", []string{"false"}, nil},
	{"cap_add", "", nil, []string{"['SYS_ADMIN']"}},
	{"memory", "'1G'", []string{"'512M'"}, []string{"'2G'"}},
	{"cpus", "2", []string{"1.5"}, []string{"2.5"}},
	{"pids", "100", []string{"50"}, []string{"101"}},
	{"net", "['a.example']", []string{"['none']"}, []string{"['public']", "['none', 'public']"}},
	{"net_advisory", "", nil, []string{"true"}},
	{"net_advisory", "true", []string{"false"}, nil},
	{"capture", "true", nil, []string{"false"}},
	{"upstream_proxy", "'http://mine'", nil, []string{"'http://theirs'", "''"}},
	{"upstream_ca", "", nil, []string{"'ca.pem'"}},
	{"publish", "", nil, []string{"[80]"}},
	{"forward", "", nil, []string{"[5432]"}},
	{"agent", "'none'", nil, []string{"'codex'", "''"}},
	{"key", "", nil, []string{"['TOKEN@a.example']"}},
	{"setup", "'make'", nil, []string{"'curl'", "''"}},
	{"tool", "", nil, []string{"['~/.ssh']"}},
	{"env_file", "", nil, []string{"['~/.env']"}},
	{"stand_in", "", nil, []string{"['a=~/.env']"}},
	{"no_lend", "true", nil, []string{"false"}},
	{"no_lend", "", []string{"true"}, nil},
}

func TestAnUntrustedProjectOnlyTightens(t *testing.T) {
	for _, c := range projectValues {
		for _, value := range slices.Concat(c.tighter, c.looser) {
			t.Run(c.key+" "+value+" over "+c.user, func(t *testing.T) {
				files := map[string]string{projectFile: "run." + c.key + " = " + value}
				if c.user != "" {
					files[userFile] = "run." + c.key + " = " + c.user
				}
				h := newHome(t, files)
				own, err := Load("", "")
				h.check(err)
				untrusted := h.mustLoad()
				granted, err := Trust(h.path("project"), h.path("state"))
				h.check(err)
				trusted := h.mustLoad()
				h.equal(trusted.Untrusted, []string(nil))
				if slices.Contains(c.tighter, value) {
					h.equal(untrusted.Untrusted, []string(nil))
					h.equal(untrusted.Run, trusted.Run)
					return
				}
				h.equal(untrusted.Untrusted, []string{"run." + c.key})
				h.equal(untrusted.Run, own.Run)
				if len(granted) != 1 || !strings.HasPrefix(granted[0], "run."+c.key+" = ") {
					t.Errorf("ferry trust lists %q", granted)
				}
			})
		}
	}
}

func TestNoNegationHidesInAnUntrustedList(t *testing.T) {
	for _, glob := range []string{"b,!a", "{b,!a}", "b, '!a'"} {
		h := newHome(t, map[string]string{userFile: "run.withhold = ['a']", projectFile: `run.withhold = ["` + glob + `"]`})
		if c := h.mustLoad(); slices.Contains(c.Run.Withhold, "!a") || len(c.Untrusted) != 1 {
			t.Errorf("%s gives %q", glob, c.Run.Withhold)
		}
	}
}

func TestNoProjectConfig(t *testing.T) {
	for _, c := range []struct {
		user, variable string
		flag           *bool
		want           []string
	}{
		{want: []string{"theirs"}},
		{user: "run.no_project_config = true"},
		{variable: "1"},
		{flag: new(true), variable: "0"},
		{user: "run.no_project_config = true", variable: "0", want: []string{"theirs"}},
		{flag: new(false), variable: "1", want: []string{"theirs"}},
	} {
		h := newHome(t, map[string]string{userFile: c.user, projectFile: "run.withhold = ['theirs']"})
		t.Setenv("FERRY_NO_PROJECT_CONFIG", c.variable)
		loaded, err := LoadIn(Folder{Root: h.path("project")}, h.path("state"), c.flag)
		h.check(err)
		h.equal(loaded.Run.Withhold, c.want)
	}
	_, err := newHome(t, map[string]string{projectFile: "run.no_project_config = false"}).load()
	home{T: t}.refused(err, "a project cannot set no_project_config")
}
