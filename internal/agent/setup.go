package agent

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/dotenv"
	"github.com/ferry/ferry/internal/fault"
)

// A setup works out which provider, account and rules an agent would use at home.
// Each is either followed in the sandbox or refused, and never left to a default.
//
// Settings in the checkout may be a stranger's or an earlier command's. They can
// supply a key and add rules, but they never choose a host, and nothing in any
// settings file is run.
type setup struct {
	// home and profile are copies, which the setup changes for this run.
	home    *Home
	profile *Profile
	access  *Access
	options []string
	grants  []Grant

	// own has the variables that the user's settings give the agent, and
	// checkout those of the checkout's settings that beat them.
	own, checkout map[string]setting
	// provider is that of the chosen model, for an agent that has several, or "".
	provider string
	// headers are to be sent with every request to the model.
	headers []headerSet
}

// A setting is a value, and the place that it came from, for messages.
type setting struct{ value, place string }

// A layer is one source of an agent's settings.
type layer struct {
	// place is a file's path, or the name of a flag or variable.
	place      string
	values     table
	inCheckout bool
}

// followers know how each built-in agent reads its settings.
var followers = map[string]func(*setup) error{
	"aider":    (*setup).followAider,
	"claude":   (*setup).followClaude,
	"codex":    (*setup).followCodex,
	"gemini":   (*setup).followGemini,
	"opencode": (*setup).followOpencode,
	"pi":       (*setup).followPi,
}

func (h *Home) newSetup(p *Profile, command []string, grants []Grant) *setup {
	home := *h
	profile := *p
	profile.Credentials = nil
	for _, c := range p.Credentials {
		own := *c
		profile.Credentials = append(profile.Credentials, &own)
	}
	return &setup{
		home:     &home,
		profile:  &profile,
		access:   &Access{},
		options:  p.options(command),
		grants:   grants,
		own:      map[string]setting{},
		checkout: map[string]setting{},
	}
}

// follow leaves s.home and s.profile as the agent's settings have them.
func (s *setup) follow() error {
	follow := followers[s.profile.Name]
	if follow == nil {
		follow = (*setup).followProfile
	}
	if err := follow(s); err != nil {
		return err
	}
	if err := s.checkHosts(); err != nil {
		return err
	}
	s.adoptVariables()
	return nil
}

// followProfile is for an agent that ferry knows only by the user's profile.
func (s *setup) followProfile() error {
	if file := s.profile.EnvFrom; file != "" {
		// The kit reads this file too, and says so if it cannot.
		values, _ := s.home.readSettings(s.profile, file)
		s.takeEnv(layer{place: "~/" + file, values: values})
	}
	if s.profile.Provider.File == "" || mentions(s.options, s.profile.Provider.Unless) || sets(s.options, s.profile.Provider.Chosen) {
		return nil
	}
	values, _ := s.home.readSettings(s.profile, s.profile.Provider.File)
	return s.followProvider(values)
}

// differs returns the error for a setting that the sandbox cannot follow.
func (s *setup) differs(what, remedy string) error {
	const format = "%s, which ferry cannot follow, so %s would not work as it does here; nothing was sent"
	return fault.New(fault.Credential, format, what, s.profile.Name).WithHint("%s", remedy)
}

// read returns the layers of the files that exist, in order. It refuses one that
// cannot be read, since nobody can tell which provider that chooses.
func (s *setup) read(files ...string) (layers []layer, err error) {
	for _, file := range files {
		if file == "" {
			continue
		}
		found := layer{place: file, inCheckout: s.home.inCheckout(file)}
		content, err := readFile(file)
		if err == nil {
			found.values, err = decode(file, content)
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, unreadable(s.profile, file, err)
		}
		layers = append(layers, found)
	}
	return layers, nil
}

func unreadable(p *Profile, file string, why error) error {
	return fault.New(fault.Credential, "cannot read %q, which may choose the provider of %s: %w; nothing was sent", file, p.Name, why).
		WithHint("mend that file, or move it away")
}

// readDotenv returns a .env file's variables as the "env" of a layer, and whether there is such a file.
func (s *setup) readDotenv(file string) (found layer, exists bool, err error) {
	content, err := readFile(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNotRegular) {
		return layer{}, false, nil // a virtualenv is often named .env
	} else if err != nil {
		return layer{}, false, unreadable(s.profile, file, err)
	}
	// The agents pass over a line that they do not understand.
	var reader dotenv.Reader
	if reader.Read(file, content) != nil {
		for line := range strings.Lines(string(content)) {
			_ = reader.Read(file, []byte(line))
		}
	}
	env := table{}
	for _, variable := range reader.Variables {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return layer{place: file, values: table{"env": env}, inCheckout: s.home.inCheckout(file)}, true, nil
}

// atHome returns where a path of the profile lies on this machine.
func (s *setup) atHome(path string) string {
	full, _ := s.home.locate(s.profile, path)
	return full
}

// inProject returns each of names in each folder from the checkout's root down to the working directory.
func (s *setup) inProject(names ...string) (files []string) {
	for _, dir := range s.home.projectDirs() {
		for _, name := range names {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files
}

// set gives the agent a variable, in the place of what it had.
func (s *setup) set(name, value string, from layer) {
	if from.inCheckout {
		s.checkout[name] = setting{value, from.place}
		return
	}
	s.own[name] = setting{value, from.place}
	delete(s.checkout, name)
}

// takeEnv sets the variables in a layer's "env".
func (s *setup) takeEnv(from layer) {
	env, _ := from.values["env"].(table)
	for name, value := range env {
		s.set(name, asText(value), from)
	}
}

// usersOwn returns a variable as it would be if the checkout had no settings.
func (s *setup) usersOwn(name string) setting {
	if value, passed := s.home.Passed[name]; passed {
		return setting{value, "the command's environment"}
	} else if own, found := s.own[name]; found {
		return own
	}
	return setting{s.home.Getenv(name), "your environment"}
}

// variable returns a variable as the agent would see it.
func (s *setup) variable(name string) setting {
	if value, filed := s.home.FromFiles[name]; filed {
		return setting{value, "an env file"}
	}
	if _, passed := s.home.Passed[name]; !passed {
		if found, set := s.checkout[name]; set {
			return found
		}
	}
	return s.usersOwn(name)
}

// hasKey reports whether there is a key for a variable, without running its command.
func (s *setup) hasKey(name string) bool {
	return s.variable(name).value != "" || s.home.KeyCommands[name] != ""
}

// isOn reports whether a variable is set, and to no word for "off".
func (s *setup) isOn(name string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(strings.TrimSpace(s.variable(name).value)))
}

// refuseVariables refuses the first of names that is on. One that the user has
// given the command is there inside, so the agent follows it by itself.
func (s *setup) refuseVariables(remedy string, names ...string) error {
	for _, name := range names {
		if s.isOn(name) && s.home.passed(name) == "" {
			return s.differs(name+" is set in "+s.variable(name).place, remedy)
		}
	}
	return nil
}

// bringsKey reports whether the user has given the command, by --key or -e, a variable that starts with one of prefixes.
func (s *setup) bringsKey(prefixes ...string) bool {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.home.Passed)), maps.Keys(s.home.FromFiles))
	for _, grant := range s.grants {
		names = append(names, grant.Variable)
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
}

// drop takes credentials out of this run's profile. Their variables stay outside all the same.
func (s *setup) drop(unwanted func(*Credential) bool) {
	var kept []*Credential
	for _, c := range s.profile.Credentials {
		if !unwanted(c) {
			kept = append(kept, c)
		} else if !slices.ContainsFunc(s.grants, func(grant Grant) bool { return grant.Variable == c.Variable }) {
			s.home.keepOutside(s.access, s.profile, c)
		}
	}
	s.profile.Credentials = kept
}

// dropAll leaves the agent no way to fall back on its maker's API.
func (s *setup) dropAll() { s.drop(func(*Credential) bool { return true }) }

// checkHosts refuses a checkout's settings that send a key elsewhere than the user's own do.
func (s *setup) checkHosts() error {
	for _, c := range s.profile.Credentials {
		named, set := s.checkout[c.BaseURL]
		if !set || s.home.Passed[c.BaseURL] != "" || s.profile.AllCredentials && !s.hasKey(c.Variable) {
			continue
		}
		own := s.usersOwn(c.BaseURL).value
		g, err := parseGateway(c.BaseURL+" in "+named.place, named.value)
		if err != nil {
			return err
		}
		if strings.TrimRight(named.value, "/") == strings.TrimRight(own, "/") || own == "" && g != nil && g.isOneOf(c.Hosts) {
			continue
		}
		return fault.New(fault.Credential, "%q sets %s, and a checkout's settings never decide where a key goes; nothing was sent",
			named.place, c.BaseURL).
			WithHint("if you trust the server that it names, give the same with -e %s=URL; otherwise take it out of that file", c.BaseURL)
	}
	return nil
}

// adoptVariables lets s.home see the variables of the settings. Of the checkout's it sees only keys.
func (s *setup) adoptVariables() {
	s.home.fromSettings = map[string]string{}
	for name, own := range s.own {
		s.home.fromSettings[name] = own.value
	}
	for _, c := range s.profile.Credentials {
		found, set := s.checkout[c.Variable]
		granted := slices.ContainsFunc(s.grants, func(grant Grant) bool { return grant.Variable == c.Variable })
		switch {
		case !set:
		case s.profile.AllCredentials && !granted && !s.usersHasKey(c.Variable):
			// Each credential in use opens its provider's host.
			s.home.Notice("%[1]s in %[2]q is not used; --key %[1]s@%[3]s lets %[4]s use it", c.Variable, found.place, c.Hosts[0],
				s.profile.Name)
		default:
			s.home.fromSettings[c.Variable] = found.value
		}
	}
	for _, name := range s.profile.Env {
		value := cmp.Or(s.checkout[name].value, s.own[name].value)
		if value != "" && s.home.passed(name) == "" {
			s.access.Env = append(s.access.Env, name+"="+value)
		}
	}
}

func (s *setup) usersHasKey(name string) bool {
	return s.usersOwn(name).value != "" || s.home.KeyCommands[name] != ""
}

// merged lays each layer over those before it.
func merged(layers []layer) table {
	all := table{}
	for _, l := range layers {
		overlay(all, l.values, unchanged)
	}
	return all
}

// lastWord returns a dotted setting's text from the last layer that has one.
func lastWord(layers []layer, name string) setting {
	for _, l := range slices.Backward(layers) {
		if value := asText(lookUp(l.values, name)); value != "" {
			return setting{value, l.place}
		}
	}
	return setting{}
}
