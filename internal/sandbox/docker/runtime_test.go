//go:build linux

package docker

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/sandbox/control"
)

func TestAContainerIsFittedToTheSandbox(t *testing.T) {
	const workspace = `{"type":"bind","source":"/workspace/p","options":["rbind"]}`
	for _, c := range []struct {
		name, mounts, process string
		has, lacks            []string
	}{
		{
			name: "no sysfs and no cgroups", mounts: `{"type":"sysfs"},{"type":"cgroup"}`, process: `{}`,
			has:   []string{`"source":"/sys"`, `"namespaces":[{"type":"pid"}]`, `"unknown":18446744073709551615`},
			lacks: []string{"sysfs", "cgroup", "resources"},
		},
		{
			name: "its own certificates win", process: `{"env":["PIP_CERT=/own"]}`,
			has: []string{`"env":["PIP_CERT=/own","SSL_CERT_FILE=/dev/ferry-ca-bundle.pem"]`, `"source":"/bundle"`},
		},
		{
			name: "the command's id may write to the workspace", mounts: workspace, process: `{"user":{"uid":1000}}`,
			has: []string{`"ambient":["CAP_DAC_OVERRIDE","CAP_FOWNER"]`, `"hand-over","1000","/workspace/p"]`},
		},
		{
			name:    "a group of the command's that the engine lacks is root's",
			process: `{"user":{"uid":1000,"gid":70000,"additionalGids":[70000]}}`, has: []string{`"user":{"gid":0,"uid":1000}`},
		},
		{name: "another id may not", mounts: workspace, process: `{"user":{"uid":999}}`, lacks: []string{"CAP_", "hooks"}},
		{
			name: "nor one that has only a volume", mounts: `{"type":"bind","source":"/var/lib/docker/volumes/v"}`,
			process: `{"user":{"uid":1000}}`, lacks: []string{"CAP_"},
		},
		{
			name: "nor one whose folder is recursively read-only", mounts: `{"type":"bind","source":"/workspace/p","options":["rro"]}`,
			process: `{"user":{"uid":1000}}`, lacks: []string{"CAP_", "hooks"},
		},
		{name: "it is killed no later than the engine", process: `{"oomScoreAdj":-500}`, has: []string{`"oomScoreAdj":0`}},
		{name: "but sooner if it likes", process: `{"oomScoreAdj":500}`, has: []string{`"oomScoreAdj":500`}},
	} {
		var container object
		text := `{"unknown":18446744073709551615,"mounts":[` + c.mounts + `],"process":` + c.process +
			`,"linux":{"cgroupsPath":"/a","resources":{},"namespaces":[{"type":"pid"},{"type":"cgroup"}]}}`
		if err := json.Unmarshal([]byte(text), &container); err != nil {
			t.Fatal(err)
		}
		f := fitting{trust: []string{"SSL_CERT_FILE=/bundle", "PIP_CERT=/bundle"}, command: control.Owner{UID: 1000, GID: 70000}}
		if err := f.container(container); err != nil {
			t.Fatal(err)
		}
		fitted, _ := json.Marshal(container)
		for _, part := range c.has {
			if !strings.Contains(string(fitted), part) {
				t.Errorf("%s: %s lacks %s", c.name, fitted, part)
			}
		}
		for _, part := range c.lacks {
			if strings.Contains(string(fitted), part) {
				t.Errorf("%s: %s has %s", c.name, fitted, part)
			}
		}
	}
}
