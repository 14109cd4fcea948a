package session

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/format1"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/state"
)

// checkoutKey stands among a session's options for the checkout's root, which no flag sets.
const checkoutKey = "the checkout"

// checkSameSettings refuses to hand out a session that was started with other settings than s has.
// typed has the options from which s was resolved.
func checkSameSettings(run *runs.Run, s *spec.Spec, typed settings.Values) error {
	subjects := differingSubjects(run, s, typed)
	// However --on is spelt, it is met if it allows the node that the session is on.
	if slices.ContainsFunc(s.Nodes.Nodes(), func(n config.Node) bool { return n.Name == run.Node.Name }) {
		subjects = slices.DeleteFunc(subjects, func(subject string) bool { return subject == subjectOf("on") })
	}
	if len(subjects) == 0 {
		return nil
	}
	slices.Sort(subjects)
	which := strings.Join(slices.Compact(subjects), "; ")
	if changed := run.Tunnels; slices.Contains(subjects, subjectOf("net")) && (len(changed.Rules) > 0 || changed.ForwardChanged) {
		which += ", which `ferry allow` or `ferry port` has changed since"
	}
	return fault.New(fault.Usage, "session %q is up with other settings (%s), and was left as it is", run.Session.Name, which).
		WithKind(fault.NameTaken).
		WithHint("give the same ones, choose another name, or end it first: ferry session down %s", run.Session.Name)
}

func differingSubjects(run *runs.Run, s *spec.Spec, typed settings.Values) (subjects []string) {
	var options []string
	if len(run.Session.Settings) == 0 {
		asked := storedOptions(s, typed, cmp.Or(run.Surroundings.Salt, run.ID)) // a fork has the salt of its source
		options = asked.Differences(optionsNow(run, s, asked))
	} else {
		options = format1.LaterOptions(s.Options)
		for subject, digest := range format1.SessionDigests(s, typed, run.ID) {
			if run.Session.Settings[subject] != digest {
				subjects = append(subjects, subject)
			}
		}
	}
	for _, name := range options {
		subjects = append(subjects, subjectOf(name))
	}
	return subjects
}

// optionsNow returns a session's stored options with what the user has allowed, revoked and forwarded since. asked are those of s.
func optionsNow(run *runs.Run, s *spec.Spec, asked settings.Canonical) settings.Canonical {
	options := settings.Canonical(maps.Clone(run.Session.Options))
	tunnels := run.Tunnels
	if len(tunnels.Rules) > 0 {
		options.Set("net", rulesNow(options["net"], run.Surroundings.Hosts, tunnels.Rules)...)
	}
	// Forwards can be spelt in several ways, so they are compared as they were parsed.
	byPlace := func(a, b protocol.Forward) int { return cmp.Compare(a.Inside(), b.Inside()) }
	sorted := func(list []protocol.Forward) []protocol.Forward {
		return slices.SortedFunc(slices.Values(list), byPlace)
	}
	switch {
	case !tunnels.ForwardChanged:
	case slices.Equal(sorted(tunnels.Forward), sorted(s.Network.Proxy.Forward)):
		options.Set("forward", asked["forward"]...)
	default:
		options.Set("forward", "(changed)")
	}
	return options
}

// rulesNow lays the changes over the values of --net. What no value can express becomes an entry that none matches.
func rulesNow(given, agentHosts []string, changes []protocol.RuleChange) []string {
	const except = "except "
	rules := slices.Clone(given)
	remove := func(rule string) bool {
		before := len(rules)
		rules = slices.DeleteFunc(rules, func(other string) bool { return other == rule })
		return len(rules) < before
	}
	for _, change := range changes {
		isAgents := slices.Contains(agentHosts, change.Rule)
		switch {
		case change.Rule == "none":
			rules = []string{"none"}
		case change.Revoked:
			if !remove(change.Rule) {
				rules = append(rules, except+change.Rule)
			}
		default:
			remove(except + change.Rule)
			if !isAgents || slices.Contains(rules, "none") {
				rules = append(rules, change.Rule)
			}
		}
	}
	return rules
}

// subjectOf returns the words for an option in the message of checkSameSettings.
func subjectOf(name string) string {
	switch name {
	case checkoutKey, "ref", "from", "no-workspace":
		return "checkout"
	case "env":
		return "variables"
	case "timeout", "idle":
		return "timeouts"
	}
	for _, group := range settings.Groups {
		if slices.ContainsFunc(group.Options, func(option settings.Option) bool { return option.Name == name }) {
			return group.Subject
		}
	}
	return "--" + name // a later version of ferry started the session with it
}

// storedOptions returns the settings that make a session what it is. Every option counts, a new one too.
// Where the Spec knows more than an option's text, such as a file's content, that counts in its place.
// What may be a secret becomes a digest, salted with the session's id.
func storedOptions(s *spec.Spec, typed settings.Values, salt string) settings.Canonical {
	values := s.Options
	// These two say how a session comes to be, not what it is.
	values.Name = ""
	values.Fresh = nil
	// --from counts as it was typed, since the run that "last" names keeps changing.
	values.From = typed.From
	values.Env = spec.Environment(s.Env)
	values.Tools.Folders = s.Tools.Folders
	values.Sandbox.Kind = s.Sandbox.Kind
	if s.IsBuiltIn() {
		values.Sandbox.Kind = "" // ns is then the default
	}
	values.Sandbox.Image = s.Sandbox.Image
	values.Sandbox.Entrypoint = &s.Sandbox.Entrypoint
	values.Sandbox.AllowSudo = &s.Sandbox.AllowSudo
	values.Sandbox.Docker = &s.Sandbox.Docker
	values.Sandbox.Services = s.Sandbox.Services
	values.Sandbox.CapAdd = s.Sandbox.CapAdd
	values.Mounts = settings.Copy[[]settings.Mount](s.Layout.Mounts)
	values.Sources = nil
	values.Sync = nil
	for _, tree := range s.Layout.Trees {
		if tree.IsSynced() {
			values.Sync = append(values.Sync, settings.Sync{Dir: tree.Root, Dest: tree.Place()})
		} else {
			values.Sources = append(values.Sources, settings.Source{Path: tree.Root, Name: tree.Place()})
		}
	}
	stored := values.Canonical()
	var files []string
	for _, file := range s.Layout.Files {
		files = append(files, settings.Entry(file.Dest, state.Key(string(file.Content)), strconv.FormatBool(file.Executable)))
	}
	stored.Set("file", files...)
	if !values.NoWorkspace {
		stored.Set(checkoutKey, s.Dir)
	}
	for _, option := range settings.Options() {
		if texts := stored[option.Name]; option.Secret && len(texts) > 0 {
			stored.Set(option.Name, state.Key(append([]string{salt}, texts...)...))
		}
	}
	return stored
}
