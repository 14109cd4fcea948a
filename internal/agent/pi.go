package agent

import (
	"slices"
	"strings"
)

const piModels = ".pi/agent/models.json"

func (s *setup) followPi() error {
	files := []string{s.atHome(".pi/agent/settings.json")}
	if s.home.WorkDir != "" {
		files = append(files, s.home.WorkDir+"/.pi/settings.json")
	}
	layers, err := s.read(files...)
	if err != nil {
		return err
	}
	s.provider = lastSetting(layers, "defaultProvider").value
	// The checkout's file may be ignored, and then its choice would be lost.
	s.access.Set.Add(Settings{".pi/agent/settings.json": pick(merged(layers), []string{"defaultProvider", "defaultModel"})})
	for _, model := range valuesOf(s.options, "--model") {
		s.provider = "" // pi looks a bare name up among all providers
		if provider, _, named := strings.Cut(model, "/"); named {
			s.provider = provider
		}
	}
	for _, provider := range valuesOf(s.options, "--provider") {
		s.provider = provider
	}
	unsupportedBy := map[string]unsupported{}
	if err := s.followPiKeys(unsupportedBy); err != nil {
		return err
	}
	if err := s.followPiModels(unsupportedBy); err != nil {
		return err
	}
	return s.refuseUnsupported(unsupportedBy)
}

// followPiKeys reads auth.json, where a key may also be a command, or the name of a variable.
func (s *setup) followPiKeys(unsupportedBy map[string]unsupported) error {
	file := s.atHome(".pi/agent/auth.json")
	saved, err := s.read(file)
	for provider, entry := range merged(saved) {
		entry, _ := entry.(table)
		key := asText(entry["key"])
		credentials := s.credentialsOf(provider)
		at := slices.IndexFunc(credentials, func(c *Credential) bool { return c.Field == provider+".key" })
		variable := strings.Trim(key, "${}")
		switch {
		case len(credentials) == 0:
			unsupportedBy[provider] = unsupported{file + " signs in to " + provider, "give its key with --key VAR@HOST"}
		case at < 0:
		case strings.HasPrefix(key, "!") && s.home.KeyCommands[credentials[0].Variable] != "":
			s.drop(func(c *Credential) bool { return c == credentials[at] })
		case strings.HasPrefix(key, "!"):
			unsupportedBy[provider] = unsupported{
				"the key of " + provider + " in " + file + " is a command",
				"put that command in ferry's config as key_command." + credentials[0].Variable,
			}
		case IsVariable(variable) && (s.hasKey(variable) || strings.HasPrefix(key, "$")):
			credentials[at].Variable = variable
		}
	}
	return err
}

// followPiModels reads models.json, which moves a provider to another server or adds one.
func (s *setup) followPiModels(unsupportedBy map[string]unsupported) error {
	file := s.atHome(piModels)
	models, err := s.read(file)
	if err != nil {
		return err
	}
	providers, _ := merged(models)["providers"].(table)
	for name, entry := range providers {
		entry, _ := entry.(table)
		credentials := s.credentialsOf(name)
		what := "providers." + name + " in " + file
		if len(credentials) == 0 || entry["apiKey"] != nil || entry["headers"] != nil || entry["models"] != nil {
			unsupportedBy[name] = unsupported{what + " has a key, headers or models of its own",
				"carry it with keep in ferry's config, and give its key with --key VAR@HOST"}
			continue
		}
		if err := s.moveProvider(name, asText(entry["baseUrl"]), what); err != nil {
			return err
		}
		if g := credentials[0].provider; g != nil {
			s.access.Set.Add(Settings{piModels: {"providers": table{name: table{"baseUrl": g.String()}}}})
		}
	}
	return nil
}
