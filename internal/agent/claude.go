package agent

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	claudeSettings      = ".claude/settings.json"
	claudeLocalSettings = ".claude/settings.local.json"
	claudeSettingsFlag  = "--settings"
)

func (s *setup) followClaude() error {
	layers, err := s.claudeLayers()
	if err != nil {
		return err
	}
	for _, l := range layers {
		s.takeEnv(l)
	}
	s.access.claude = s.carriedClaudeSettings(layers)
	s.pass("ANTHROPIC_SMALL_FAST_MODEL", "ANTHROPIC_DEFAULT_FABLE_MODEL", "ANTHROPIC_BETAS", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
		"DISABLE_PROMPT_CACHING")
	if i := slices.IndexFunc(claudeClouds, func(cloud claudeCloud) bool { return s.isOn(cloud.variable) }); i >= 0 {
		err = s.followClaudeCloud(claudeClouds[i], layers)
	} else {
		err = s.followClaudeAccount(layers)
	}
	s.takeHeaderLines("ANTHROPIC_CUSTOM_HEADERS", s.quotaHeader+s.variable("ANTHROPIC_CUSTOM_HEADERS").value, "\n")
	return cmp.Or(err, s.checkClaudeSignIn(layers))
}

// claudeSources lists the kinds of settings files that claude reads.
func (s *setup) claudeSources() []string {
	if given := valuesOf(s.options, "--setting-sources"); len(given) > 0 {
		return strings.Split(strings.ReplaceAll(given[len(given)-1], " ", ""), ",")
	}
	return []string{"user", "project", "local"}
}

// claudeLayers returns claude's settings, from the lowest precedence to the highest. Like claude, it skips a file
// that it cannot read.
func (s *setup) claudeLayers() (layers []layer, err error) {
	add := func(files ...string) {
		for _, file := range files {
			found, err := s.read(file)
			// The Kit already reports the user's own files.
			if err != nil && file != s.atHome(claudeSettings) && file != s.atHome(".claude.json") {
				s.home.Notice("%q cannot be read, so its settings do not count", file)
			}
			layers = append(layers, found...)
		}
	}
	sources := s.claudeSources()
	if slices.Contains(sources, "user") {
		add(s.atHome(".claude.json"))
		for i := range layers {
			layers[i].values = pick(layers[i].values, []string{"env"})
		}
		add(s.atHome(claudeSettings))
	}
	if dir := s.home.WorkDir; dir != "" && slices.Contains(sources, "project") &&
		filepath.Join(dir, claudeSettings) != s.atHome(claudeSettings) {
		add(filepath.Join(dir, claudeSettings))
	}
	if s.home.WorkDir != "" && slices.Contains(sources, "local") {
		add(slices.Compact([]string{filepath.Join(s.home.WorkDir, claudeLocalSettings),
			filepath.Join(s.home.Root, claudeLocalSettings)})...)
	}
	if given := valuesOf(s.options, claudeSettingsFlag); len(given) > 0 {
		flag, err := s.claudeFlagLayer(given[len(given)-1])
		if err != nil {
			return nil, err
		}
		layers = append(layers, flag)
	}
	managed := s.home.system("/etc/claude-code", "/Library/Application Support/ClaudeCode")
	add(filepath.Join(managed, "managed-settings.json"))
	dropIns, _ := fs.Glob(os.DirFS(managed), "managed-settings.d/*.json")
	for _, name := range dropIns {
		add(filepath.Join(managed, name))
	}
	return layers, nil
}

// claudeFlagLayer reads the value of --settings, which is JSON or a file's path.
func (s *setup) claudeFlagLayer(value string) (flag layer, err error) {
	flag.place = claudeSettingsFlag
	content := []byte(value)
	if !strings.HasPrefix(strings.TrimSpace(value), "{") {
		file := s.home.fromWorkDir(value)
		flag.file = file
		flag.inCheckout = s.home.inCheckout(file) || s.home.inCheckout(realPath(file))
		content, err = readFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			return flag, nil // the sandbox may have it, or else claude says so
		} else if err != nil {
			return flag, unreadable(s.profile, file, err)
		}
	}
	if flag.values, err = decode(".json", content); err != nil {
		return flag, unreadable(s.profile, claudeSettingsFlag, err)
	}
	return flag, nil
}

// checkClaudeSignIn refuses the ways to sign in that only work on this machine.
func (s *setup) checkClaudeSignIn(layers []layer) error {
	err := s.refuseVariables("unset it for this run, if claude can do without",
		"ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CUSTOM_OAUTH_URL",
		"CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR", "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR")
	if err != nil {
		return err
	}
	if gateway := lastSetting(layers, "forceLoginGatewayUrl"); gateway.value != "" {
		return s.cannotFollow("forceLoginGatewayUrl is set in "+gateway.place,
			"ask whoever manages that file for a key, and use --agent none with --key VAR@HOST")
	}
	if helper := lastSetting(layers, "customHeadersHelper"); helper.value != "" {
		return s.cannotFollow("customHeadersHelper is set in "+helper.place, "put the headers in ANTHROPIC_CUSTOM_HEADERS instead")
	}
	// The shared settings file is sent with the checkout, and a key in it would override the placeholder.
	shared := filepath.Join(s.home.WorkDir, claudeSettings)
	for _, c := range s.profile.Credentials {
		if found := s.checkout[c.Variable]; found.value != "" && found.place == shared {
			return s.cannotFollow(c.Variable+" is set in "+shared, "move it to "+claudeLocalSettings+" or to your environment")
		}
	}
	return nil
}

// followClaudeAccount is for Anthropic's own API, or a gateway that speaks it.
func (s *setup) followClaudeAccount(layers []layer) error {
	if err := s.takeClaudeHelper(layers); err != nil {
		return err
	}
	if s.hasKey("ANTHROPIC_AUTH_TOKEN") || s.hasKey("ANTHROPIC_API_KEY") || lastSetting(layers, "apiKeyHelper").value != "" {
		return nil
	}
	return s.refuseVariables("unset it for this run, or set ANTHROPIC_API_KEY to a key of that account", "ANTHROPIC_PROFILE",
		"ANTHROPIC_FEDERATION_RULE_ID")
}

// carriedClaudeSettings picks the settings that must apply in the sandbox, even where their files are not sent.
func (s *setup) carriedClaudeSettings(layers []layer) *carriedClaudeSettings {
	carried := &carriedClaudeSettings{}
	for _, l := range layers {
		kept := claudeLayer{place: l.place, values: pick(l.values, s.profile.Keep[claudeSettings]), base: filepath.Dir(l.place)}
		switch {
		case l.place == claudeSettingsFlag:
			carried.replacesFlag = l.values != nil
			kept.values = l.values
			kept.base = cmp.Or(s.home.WorkDir, "/")
		case l.inCheckout:
			kept.base = filepath.Dir(kept.base)
		}
		if l.values["hooks"] != nil && kept.values["hooks"] == nil {
			carried.hooked = append(carried.hooked, l.place)
		}
		kept.values = s.withoutClaudeKeys(kept.values)
		carried.layers = append(carried.layers, kept)
	}
	return carried
}

// withoutClaudeKeys removes keys from the settings, and the variables that the sandbox's environment already sets.
func (s *setup) withoutClaudeKeys(values table) table {
	values = merged([]layer{{values: values}})
	env, _ := values["env"].(table)
	for name := range env {
		isOurs := slices.ContainsFunc(s.profile.Credentials, func(c *Credential) bool { return name == c.Variable || name == c.BaseURL })
		_, passed := s.home.Passed[name]
		if passed || isOurs || name == "ANTHROPIC_CUSTOM_HEADERS" || (header{name, asText(env[name])}).isKey() {
			delete(env, name)
		}
	}
	delete(values, "apiKeyHelper")
	return values
}
