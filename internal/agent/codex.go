package agent

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/ferry/ferry/internal/fault"
)

const codexConfig = ".codex/config.toml"

// followCodex does not read the checkout's .codex/config.toml, where codex itself ignores every setting that names a provider.
func (s *setup) followCodex() error {
	layers, err := s.codexLayers()
	if err != nil {
		return err
	}
	values := merged(layers)
	if mentions(s.options, []string{"--oss"}) {
		s.dropAll()
		return nil
	}
	if moved := lastSetting(layers, "chatgpt_base_url"); moved.value != "" && !strings.HasPrefix(moved.value, "https://chatgpt.com/") {
		return s.cannotFollow("chatgpt_base_url is set in "+moved.place,
			"take it out, or name that server as a model_provider with an env_key")
	}
	if err := s.chooseCodexAccount(values); err != nil {
		return err
	}
	chosen := lastSetting(layers, "model_provider")
	if chosen.value == "" || chosen.value == s.profile.Provider.Usual {
		return s.followProvider(values)
	}
	providers, _ := values["model_providers"].(table)
	provider, _ := providers[chosen.value].(table)
	what := "the model_provider " + chosen.value + " of " + chosen.place
	switch {
	case chosen.value == "ollama" || chosen.value == "lmstudio":
		s.dropAll() // as with --oss, the server is on loopback and takes no key
		return nil
	case provider["base_url"] == nil && s.bringsKey("AWS_"):
		s.dropAll()
		return nil
	case provider["base_url"] == nil:
		return s.cannotFollow(what+" has no base_url",
			"give it a base_url and an env_key, or use OpenAI's own API with -c model_provider=openai")
	}
	for _, field := range []string{"experimental_bearer_token", "auth", "aws"} {
		if provider[field] != nil {
			return s.cannotFollow(what+" signs in by "+field,
				"give it an env_key instead; key_command in ferry's config can print that key")
		}
	}
	query, _ := provider["query_params"].(table)
	kept, _ := lookUp(pick(table{"model_providers": table{"p": provider}}, s.profile.Keep[codexConfig]),
		"model_providers.p.query_params").(table)
	if len(kept) < len(query) {
		return s.cannotFollow(what+" has query_params, which may hold a key",
			`if they hold none, add keep.".codex/config.toml" = ["model_providers.*.query_params"] under [agents.codex] in ferry's config`)
	}
	s.takeCodexHeaders(chosen.value, provider)
	return s.followProvider(values)
}

// codexLayers returns codex's settings, from the lowest precedence to the highest. It also notes the system-wide
// ones as defaults, since the sandbox does not have their file.
func (s *setup) codexLayers() ([]layer, error) {
	system, err := s.read(s.home.system("/etc/codex/config.toml", "/etc/codex/config.toml"))
	if err != nil {
		return nil, err
	}
	s.access.defaults.Add(Settings{codexConfig: pick(merged(system), s.profile.Keep[codexConfig])})
	layers := system
	if !mentions(s.options, []string{"--ignore-user-config"}) {
		user, err := s.read(s.atHome(codexConfig))
		if err != nil {
			return nil, err
		}
		layers = append(layers, user...)
	}
	var overrides []layer
	for _, override := range valuesOf(s.options, "-c", "--config") {
		overrides = append(overrides, layer{place: "-c", values: parseOverride(override)})
	}
	name := lastSetting(slices.Concat(layers, overrides), "profile").value
	if given := valuesOf(s.options, "-p", "--profile"); len(given) > 0 {
		name = given[len(given)-1]
	}
	if name != "" {
		profile, err := s.codexProfile(name, merged(layers))
		if err != nil {
			return nil, err
		}
		layers = append(layers, profile)
	}
	managed, err := s.read(s.home.system("/etc/codex/managed_config.toml", "/etc/codex/managed_config.toml"))
	return slices.Concat(layers, overrides, managed), err
}

// codexProfile returns the settings of --profile. They have a file of their own, or for an older codex, a table in config.
func (s *setup) codexProfile(name string, config table) (layer, error) {
	if strings.Contains(name, "/") {
		return layer{}, fault.New(fault.Usage, "%q is no name of a profile of codex's", name).
			WithHint("give the NAME of ~/.codex/NAME.config.toml")
	}
	file := s.atHome(".codex/" + name + ".config.toml")
	found, err := s.read(file)
	if len(found) > 0 || err != nil {
		return layer{place: file, values: merged(found)}, err
	}
	profiles, _ := config["profiles"].(table)
	if values, known := profiles[name].(table); known {
		return layer{place: s.atHome(codexConfig), values: values}, nil
	}
	return layer{}, notSent(fault.Credential,
		"codex has no profile %q here, so ferry cannot tell which provider you mean", name).
		WithHint("write it in %s, or leave out --profile", file)
}

// parseOverride reads the KEY=VALUE of -c. A value that is no TOML is a string.
func parseOverride(text string) table {
	key, value, _ := strings.Cut(text, "=")
	parsed := table{}
	if toml.Unmarshal([]byte("value = "+value), &parsed) != nil {
		parsed = table{"value": strings.Trim(strings.TrimSpace(value), `"'`)}
	}
	nested := parsed["value"]
	for _, name := range slices.Backward(strings.Split(strings.TrimSpace(key), ".")) {
		nested = table{name: nested}
	}
	return nested.(table)
}

// chooseCodexAccount drops the credentials that codex would not look at.
func (s *setup) chooseCodexAccount(values table) error {
	if err := s.refuseVariables("unset it for this run, or set CODEX_API_KEY to a key of that account", "CODEX_ACCESS_TOKEN"); err != nil {
		return err
	}
	saved, _ := s.home.readSettings(s.profile, ".codex/auth.json") // signing in says so if it cannot be read
	switch {
	case values["forced_login_method"] == "chatgpt":
		s.drop(func(c *Credential) bool { return !c.Login })
	case values["forced_login_method"] == "api", saved["auth_mode"] == "apikey":
		s.drop(func(c *Credential) bool { return c.Login })
	}
	store := cmp.Or(asText(values["cli_auth_credentials_store"]), "file")
	inKeyring := store == "keyring" || store == "auto" && saved == nil
	if inKeyring && s.home.Security == "" {
		// Only macOS's keyring can be read. codex would not take OPENAI_API_KEY in its place.
		s.drop(func(c *Credential) bool { return c.Keychain != "" || c.Variable == "OPENAI_API_KEY" })
		s.access.unreachable = s.cannotFollow("cli_auth_credentials_store keeps the login in the system's keyring",
			`set it to "file" and sign in again, or set CODEX_API_KEY`)
	}
	for _, c := range s.profile.Credentials {
		if c.Keychain != "" && store == "file" {
			c.Keychain = ""
		} else if c.Keychain != "" && store == "keyring" {
			c.File = ""
		}
	}
	return nil
}

// takeCodexHeaders reads a provider's http_headers, and the variables that its env_http_headers name.
func (s *setup) takeCodexHeaders(name string, provider table) {
	set := headerSet{setting: "the model_provider " + name, remedy: "name the header in env_http_headers, and pass its variable in with -e"}
	fixed, _ := provider["http_headers"].(table)
	for _, key := range slices.Sorted(maps.Keys(fixed)) {
		set.headers = append(set.headers, header{key, asText(fixed[key])})
	}
	named, _ := provider["env_http_headers"].(table)
	for _, key := range slices.Sorted(maps.Keys(named)) {
		variable := asText(named[key])
		granted := slices.ContainsFunc(s.grants, func(grant Grant) bool { return grant.Variable == variable })
		if value := s.home.Getenv(variable); value != "" && s.home.passed(variable) == "" && !granted {
			set.headers = append(set.headers, header{key, value})
		}
	}
	set.deliver = func(a *Access, headers []header) {
		values := table{}
		for _, h := range headers {
			values[h.name] = h.value
		}
		// codex merges a profile's file over this one, table by table.
		entry := table{"name": cmp.Or(asText(provider["name"]), name), "http_headers": values}
		a.Set.Add(Settings{codexConfig: {"model_providers": table{name: entry}}})
	}
	if len(set.headers) > 0 {
		s.headers = append(s.headers, set)
	}
}
