package config

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAnUntrustedProjectMayOnlyTightenTheSandbox(t *testing.T) {
	user := Sandbox{Image: "mine", Entrypoint: new(true), Memory: 1 << 30, CPUs: 2}
	project := Sandbox{
		Kind: "none", Image: "theirs", Entrypoint: new(false), AllowSudo: new(true), CapAdd: []string{"SYS_ADMIN"}, Memory: 2 << 30, CPUs: 1, Pids: 100,
	}
	var noted widenings
	want := Sandbox{Image: "mine", Entrypoint: new(false), Memory: 1 << 30, CPUs: 1, Pids: 100}
	if diff := cmp.Diff(want, user.narrowed(project, &noted)); diff != "" {
		t.Error(diff)
	}
	var keys []string
	for _, w := range noted {
		keys = append(keys, w.key)
	}
	if diff := cmp.Diff([]string{"run.sandbox", "run.image", "run.allow_sudo", "run.cap_add", "run.memory"}, keys); diff != "" {
		t.Error(diff)
	}
}
