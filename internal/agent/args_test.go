package agent_test

import (
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/config"
)

func builtIn(t *testing.T, name string) *agent.Profile {
	t.Helper()
	profile, err := new(config.Agents).Profile(name, nil)
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

func TestArguments(t *testing.T) {
	short := strings.NewReplacer("--dangerously-bypass-approvals-and-sandbox", "BYPASS", "--dangerously-skip-permissions", "SKIP")
	for _, c := range []struct{ profile, given, resumes, want string }{
		{"codex", "codex exec go", "", "codex BYPASS exec go"},
		{"codex", "/opt/codex -Ca exec --cd b -C=c go", "", "/opt/codex BYPASS exec -C=/in go"},
		{"codex", "codex exec --cdn a -- -C b", "", "codex BYPASS exec --cdn a -- -C b"},
		{"codex", "codex exec --dangerously-bypass-approvals-and-sandbox go", "", "codex exec BYPASS go"},
		{"codex", "codex exec --full-auto --sandbox=workspace-write -s workspace-write go", "", "codex BYPASS exec go"},
		{"codex", `codex exec -c sandbox_mode="read-only" --config=sandbox_mode='workspace-write' -c model=big go`, "",
			"codex BYPASS exec -c model=big go"},
		{"codex", "codex exec -a on-request go", "", "codex exec -a on-request go"},
		{"codex", "codex -m big go", "7", "codex BYPASS resume 7 -m big go"},
		{"codex", "codex exec --color never -- -go", "7", "codex BYPASS exec --color never resume 7 -- -go"},
		{"codex", "codex exec resume --last go", "7", "codex BYPASS exec resume --last go"},
		{"codex", "make -C sub", "7", "make -C sub"},
		{"claude", "claude -p go", "7", "claude SKIP --resume 7 -p go"},
		{"claude", "claude --permission-mode=plan -c", "7", "claude --permission-mode=plan -c"},
		{"opencode", "opencode run --dir a go", "7", "opencode run --dir /in go --continue"},
	} {
		p := builtIn(t, c.profile)
		command := p.WithDir(strings.Fields(c.given), "/in")
		if c.resumes != "" {
			command = p.Resuming(command, c.resumes)
		}
		if got := short.Replace(strings.Join(p.WithoutOwnSandbox(command), " ")); got != c.want {
			t.Errorf("%s\n got: %s\nwant: %s", c.given, got, c.want)
		}
	}
}
