package obeyed

import (
	"os"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/testbed"
)

func TestEachKindOfSettingLeadsToItsFile(t *testing.T) {
	for _, c := range []struct {
		// file is in the home folder, and variable is NAME=VALUE. In content and variable, "@" is the checkout.
		file, content, variable string
		obeyed                  string
	}{
		{file: ".claude/settings.json", content: `{"awsAuthRefresh": "A=1 $TOOLS/in"}`, variable: "TOOLS=@", obeyed: "in"},
		{file: ".claude/settings.json", content: `{"apiKeyHelper": "true; key"}`, variable: "PATH=@/bin", obeyed: "bin/key"},
		{file: ".claude/settings.json", content: `{"env": {"AWS_CONFIG_FILE": "@/aws"}}`, obeyed: "aws"},
		{file: ".codex/a.config.toml", content: "[model_providers.a.auth]\ncommand='node'\nargs=['key.js']\ncwd='@'", obeyed: "key.js"},
		{file: ".pi/agent/models.json", content: `{"providers": {"a": {"apiKey": "!bash -c 'cd @; ./key'"}}}`, obeyed: "key"},
		{file: ".config/opencode/opencode.jsonc", content: `{"provider": {"a": {"api": "{file:@/url}"}}}`, obeyed: "url"},
		{file: ".aws/credentials", content: "\ufeff[a]\r\ncredential_process=vault --config=@/vault\r\n", obeyed: "vault"},
		{file: ".config/gcloud/application_default_credentials.json", obeyed: "token",
			content: `{"credential_source": {"executable": {"command": "@/token"}}}`},
		{file: ".config/ferry/config.toml", content: "notify_command = '@/tell'", obeyed: "tell"},
		{file: ".config/ferry/config.toml", content: "[agents.mine]\nenv_from = 'checkout/mine.json'", obeyed: "mine.json"},
		{file: ".ssh/config", content: "Host a\n\tproxycommand @/jump %h", obeyed: "jump"},
		{file: ".gitconfig", content: "[include]\npath = ./.gitconfig\npath = checkout/git", obeyed: "git"},
		{variable: "CLAUDE_CONFIG_DIR=@", obeyed: "Settings.JSON"},
		{variable: "GEMINI_CLI_HOME=@", obeyed: ".gemini/extensions/new/gemini-extension.json"},
		{variable: "OPENCODE_CONFIG=@/mine.json", obeyed: "mine.json"},
		{variable: "FERRY_CONFIG=@/absent.toml", obeyed: "absent.toml"},
		{variable: "KUBECONFIG=/absent:@/cluster", obeyed: "cluster"},
		{variable: "PATH=@/bin", obeyed: "bin/git"},
	} {
		t.Run(c.obeyed, func(t *testing.T) {
			home := paths.Resolve(t.TempDir())
			checkout := home + "/checkout"
			for _, variable := range os.Environ() {
				name, _, _ := strings.Cut(variable, "=")
				t.Setenv(name, "")
			}
			t.Setenv("HOME", home)
			testbed.Write(t, home, map[string]string{"checkout/other": ""})
			if Check(home+"/state", nil)(checkout + "/" + c.obeyed) {
				t.Error("it is obeyed without the setting")
			}
			if c.file != "" {
				testbed.Write(t, home, map[string]string{c.file: strings.ReplaceAll(c.content, "@", checkout)})
			}
			if name, value, isSet := strings.Cut(c.variable, "="); isSet {
				t.Setenv(name, strings.ReplaceAll(value, "@", checkout))
			}
			isObeyed := Check(home+"/state", nil)
			if !isObeyed(checkout+"/"+c.obeyed) || isObeyed(checkout+"/other") {
				t.Errorf("want %s obeyed, and no other file", c.obeyed)
			}
		})
	}
}
