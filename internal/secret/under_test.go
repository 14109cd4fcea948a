package secret

import "testing"

func TestUnderJudgesByTheFullPath(t *testing.T) {
	plain := New(nil, nil)
	for _, c := range []struct {
		dir, path           string
		withheld, protected bool
	}{
		{"/home/u/.codex", "auth.json", true, true},
		{"/home/u/.codex", "config.toml", false, true},
		{"/home/u/.codex", "sessions/2026/01/02/rollout.jsonl", false, false},
		{"/home/u/.codex", "sessions/.envrc", true, true},
		{"/home/u/.codex", "sessions", false, true},
		{"/home/u/.claude/", ".credentials.json", true, false},
		{"/home/u/.claude", "settings.json", false, true},
		{"/home/u/.claude", "CLAUDE.md", false, true},
		{"/home/u/.claude", "projects/-workspace-app/1.jsonl", false, false},
		{"/home/u/.claude/hooks", "stop.py", false, true},
		{"/home/u/.pi", "agent/auth.json", true, true},
		{"/home/u/.local/share/opencode", "auth.json", true, false},
		{"/home/u/testdata/.aws", "credentials", true, false},
		{"/home/u/notes", "auth.json", false, false},
		{"/home/u/notes", "settings.json", false, false},
	} {
		rules := plain.Under(c.dir)
		verdict := judge(rules, c.path, "x = 1\n", Uncommitted)
		if verdict.Named != c.withheld || rules.Suspect(c.path) != c.withheld {
			t.Errorf("%s in %s: got %+v; want withheld %v", c.path, c.dir, verdict, c.withheld)
		}
		if _, got := rules.Protected(c.path); got != c.protected {
			t.Errorf("%s in %s: protected is %v", c.path, c.dir, got)
		}
	}
}

func TestUnderKeepsTheUsersGlobsAndTakesEverySpelling(t *testing.T) {
	if New(nil, []string{"/auth.json"}).Under("/home/u/.codex").Suspect("auth.json") {
		t.Error("--allow no longer starts at the tree's root")
	}
	plain := New(nil, nil)
	linked := plain.Under("/home/u/dotfiles/codex", "/home/u/.codex")
	if !linked.Suspect("auth.json") || plain.Suspect("auth.json") {
		t.Error("auth.json must be suspect under the symlink's name, and only there")
	}
	if other := plain.Under("/home/u/.claude").Fingerprint(); other == plain.Fingerprint() || other == linked.Fingerprint() {
		t.Error("rules with other verdicts share a fingerprint")
	}
}
