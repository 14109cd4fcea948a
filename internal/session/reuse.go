package session

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/state"
)

// checkSameSettings refuses to hand out a session that was started with other settings than s has.
func checkSameSettings(run *runs.Run, s *spec.Spec) error {
	differing := digests(s, run.ID)
	maps.DeleteFunc(differing, func(setting, digest string) bool { return cmp.Or(run.Session.Settings[setting], digest) == digest })
	// However --on is spelt, it is met if it allows the node that the session is on.
	if slices.ContainsFunc(s.Nodes.Nodes(), func(n config.Node) bool { return n.Name == run.Node.Name }) {
		delete(differing, "node")
	}
	if len(differing) == 0 {
		return nil
	}
	name, which := run.Session.Name, strings.Join(slices.Sorted(maps.Keys(differing)), "; ")
	return fault.New(fault.Usage, "session %q is up with other settings (%s), and was left as it is", name, which).
		WithHint("give the same ones, choose another name, or end it first: ferry session down %s", name)
}

// digests sums up the settings that make a session what it is. They may hold secrets, so each is salted with the run's id.
func digests(s *spec.Spec, salt string) map[string]string {
	given, defaults := s.Given, s.Config.Run
	files := slices.Clone(s.Layout.Files)
	slices.SortFunc(files, func(a, b protocol.File) int { return strings.Compare(a.Dest, b.Dest) })
	var trees []string
	for _, tree := range s.Layout.Trees {
		trees = append(trees, "tree "+tree.Root+" "+tree.Place())
	}
	root := s.Dir
	if given.NoWorkspace {
		root = ""
	}
	box := s.Sandbox
	box.Program = ""
	if box.Kind == protocol.Auto || box.Kind == protocol.Namespaces {
		box.Kind = "" // ns has no image, and is then the default
	}
	tools := given.Tools
	tools.Setup = s.Tools.Setup
	digests := map[string]string{}
	for name, values := range map[string][]any{
		"checkout":                         {root, given.Ref, given.From},
		"node":                             {s.Options.On},
		"sandbox":                          {box},
		"variables":                        {slices.Sorted(slices.Values(spec.Environment(s.Env)))},
		"network":                          {given.Network, defaults.Network},
		"agent or keys":                    {given.Agent, defaults.Agent},
		"set-up or tools":                  {tools, defaults.Tools},
		"sources, mounts or files":         {trees, s.Layout.Mounts, files},
		"rules for what travels and lands": {s.Wishes},
		"timeouts":                         {s.Timeout, s.Idle},
	} {
		encoded, _ := json.Marshal(values) // settings are plain data
		digests[name] = state.Key(salt, string(encoded))
	}
	return digests
}
