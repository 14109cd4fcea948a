package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"
)

const opencodeConfig = ".config/opencode/opencode.json"

func (s *setup) followOpencode() error {
	layers, err := s.opencodeLayers()
	if err != nil {
		return err
	}
	s.provider = s.opencodeProvider(layers)
	unsupportedBy := map[string]unsupported{}
	for _, l := range layers {
		providers, _ := l.values["provider"].(table)
		for name, entry := range providers {
			entry, _ := entry.(table)
			if err := s.followOpencodeProvider(name, entry, l, unsupportedBy); err != nil {
				return err
			}
		}
	}
	return s.refuseUnsupported(unsupportedBy)
}

// opencodeLayers returns opencode's settings, from the lowest precedence to the highest, and notes their rules for
// the sandbox.
func (s *setup) opencodeLayers() ([]layer, error) {
	usual := []string{s.atHome(opencodeConfig), s.atHome(opencodeConfig + "c")}
	files := append([]string{s.atHome(".config/opencode/config.json")}, usual...)
	files = append(files, s.home.Getenv("OPENCODE_CONFIG"))
	files = append(files, s.inProject("opencode.json", "opencode.jsonc")...)
	files = append(files, s.inProject(".opencode/opencode.json", ".opencode/opencode.jsonc")...)
	if dir := s.home.Getenv("OPENCODE_CONFIG_DIR"); dir != "" {
		files = append(files, dir+"/opencode.json", dir+"/opencode.jsonc")
	}
	layers, err := s.read(files...)
	if err != nil {
		return nil, err
	}
	for _, l := range layers {
		content, _ := readFile(l.place) // it has just been read
		s.carryOpencodeLayer(l, content)
	}
	const inline = "OPENCODE_CONFIG_CONTENT"
	if content := []byte(s.home.Getenv(inline)); len(content) > 0 {
		values, err := decode(".json", content)
		if err != nil {
			return nil, unreadable(s.profile, inline, err)
		}
		layers = append(layers, layer{place: inline, values: values})
		s.carryOpencodeLayer(layers[len(layers)-1], content)
	}
	managed := s.home.system("/etc/opencode", "/Library/Application Support/opencode")
	last, err := s.read(managed+"/opencode.json", managed+"/opencode.jsonc")
	return append(layers, last...), err
}

// carryOpencodeLayer keeps a layer's choice of model, and its permissions if they deny anything. The permissions
// are kept as raw text, because their order matters: the last rule that matches wins.
func (s *setup) carryOpencodeLayer(l layer, content []byte) {
	s.access.defaults.Add(Settings{opencodeConfig: pick(l.values, []string{"model", "small_model", "*abled_providers", "tools"})})
	var config struct{ Permission json.RawMessage }
	if json.Unmarshal(withoutComments(withoutBOM(content)), &config) != nil || !bytes.Contains(config.Permission, []byte(`"deny"`)) {
		return
	}
	s.access.permissions = append(s.access.permissions, config.Permission)
}

// opencodePermissions joins the layers' permissions. Where two name one tool, the later counts, as JSON has it.
func opencodePermissions(layers []json.RawMessage) json.RawMessage {
	var members [][]byte
	for _, permissions := range layers {
		if permissions[0] != '{' {
			permissions = json.RawMessage(`{"*":` + string(permissions) + `}`)
		}
		members = append(members, permissions[1:len(permissions)-1])
	}
	return json.RawMessage(`{"*":"allow",` + string(bytes.Join(members, []byte(","))) + `}`)
}

// opencodeProvider returns the provider of the model that opencode would start with, or "".
func (s *setup) opencodeProvider(layers []layer) string {
	model := s.withOpencodeEnv(lastSetting(layers, "model").value)
	if given := valuesOf(s.options, "-m", "--model"); len(given) > 0 {
		model = given[len(given)-1]
	}
	if model == "" {
		state, _ := s.home.readSettings(s.profile, ".local/state/opencode/model.json") // opencode does without it too
		if recent, _ := state["recent"].([]any); len(recent) > 0 {
			last, _ := recent[0].(table)
			return asText(last["providerID"])
		}
	}
	provider, _, _ := strings.Cut(model, "/")
	return provider
}

var (
	opencodeEnv  = lazyPattern(`\{env:([^}]+)\}`)
	opencodeFile = lazyPattern(`\{file:([^}]+)\}`)
)

func (s *setup) withOpencodeEnv(text string) string {
	return opencodeEnv().ReplaceAllStringFunc(text, func(reference string) string {
		return s.variable(opencodeEnv().FindStringSubmatch(reference)[1]).value
	})
}

// followOpencodeProvider follows one entry of a layer's "provider", or records it as unsupported.
func (s *setup) followOpencodeProvider(name string, entry table, from layer, unsupportedBy map[string]unsupported) error {
	options, _ := entry["options"].(table)
	setting := func(field string) string { return "provider." + name + "." + field + " in " + from.place }
	credentials := s.credentialsOf(name)
	if key := asText(options["apiKey"]); key != "" && (len(credentials) == 0 || key != "{env:"+credentials[0].Variable+"}") {
		unsupportedBy[name] = unsupported{setting("options.apiKey") + " supplies a key",
			"take it out, and export the key or save it with `opencode auth login`"}
	}
	if options["headers"] != nil {
		unsupportedBy[name] = unsupported{setting("options.headers") + " adds headers", "take them out, if the server can do without"}
	}
	base := cmp.Or(asText(options["baseURL"]), asText(lookUp(entry, "settings.baseURL")), asText(entry["api"]))
	switch {
	case base == "":
	case from.inCheckout:
		unsupportedBy[name] = unsupported{setting("options.baseURL") + " is the checkout's choice of a server",
			"if you trust it, move it to ~/" + opencodeConfig}
	case len(credentials) == 0 || options["baseURL"] == nil || opencodeFile().MatchString(base):
		unsupportedBy[name] = unsupported{setting("options.baseURL") + " names a server",
			`carry it with keep in ferry's config, and give its key with --key VAR@HOST`}
	default:
		base = s.withOpencodeEnv(base)
		if err := s.moveProvider(name, base, setting("options.baseURL")); err != nil {
			return err
		}
		if g := credentials[0].provider; g != nil {
			s.access.Set.Add(Settings{opencodeConfig: {"provider": table{name: table{"options": table{"baseURL": g.String()}}}}})
		}
	}
	return nil
}

// withOpencodeFiles replaces each {file:PATH} with the text of that file, since opencode refuses to start if one
// is missing.
func (k *Kit) withOpencodeFiles(file string, values table) table {
	inline := func(reference string) string {
		name := opencodeFile().FindStringSubmatch(reference)[1]
		if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
			name = filepath.Join(k.home.Dir, rest)
		} else if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(k.atHome(file)), name)
		}
		content, err := readFile(name)
		if err != nil {
			k.home.Notice("%q, which ~/%s refers to, stays here: %v", name, file, err)
			return ""
		}
		content, _ = k.screen(name, content, filepath.Base(name), realPath(name)[1:])
		return string(bytes.TrimSpace(content))
	}
	return overlay(nil, values, func(text string) []string { return []string{opencodeFile().ReplaceAllStringFunc(text, inline)} }).(table)
}
