package agent

// sketches has, for each built-in agent, the files of the user's that ferry reads, and the variables that move them.
// Some of the files are in no profile.
var sketches = map[string]struct{ movedBy, files []string }{
	"aider": {files: []string{aiderConfig, ".aider/oauth-keys.env", ".env"}},
	"claude": {
		movedBy: []string{"CLAUDE_CONFIG_DIR=.claude", "CLAUDE_CONFIG_DIR=."},
		files:   []string{claudeSettings, ".claude.json", ".claude/.credentials.json", claudeInstalled, claudeMarkets},
	},
	"codex": {
		movedBy: []string{"CODEX_HOME=.codex"},
		files:   []string{codexConfig, ".codex/*.config.toml", ".codex/hooks.json", ".codex/auth.json", ".codex/.credentials.json"},
	},
	"copilot": {
		movedBy: []string{"COPILOT_HOME=.copilot"},
		files:   []string{copilotState, ".copilot/settings.json", ".copilot/*-config.json", ".copilot/hooks/*.json"},
	},
	"gemini": {
		movedBy: []string{"GEMINI_CLI_HOME=."},
		files:   []string{".gemini/*.json", ".gemini/.env", ".env", ".gemini/extensions/*/*gemini-extension*.json"},
	},
	"opencode": {
		movedBy: []string{"XDG_CONFIG_HOME=.config", "XDG_DATA_HOME=.local/share", "XDG_STATE_HOME=.local/state"},
		files:   []string{opencodeConfig, opencodeConfig + "c", ".config/opencode/config.json", ".local/share/opencode/*auth.json"},
	},
	"pi": {
		movedBy: []string{"PI_CODING_AGENT_DIR=.pi/agent"},
		files:   []string{".pi/agent/settings.json", piLogins, piModels},
	},
}

// Sketch returns as much of a built-in profile as ObeyedFiles needs. To read all the profiles would slow down each landing.
func Sketch(name string) *Profile { return &Profile{Name: name, MovedBy: sketches[name].movedBy} }
