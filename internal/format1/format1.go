// Package format1 is a migration. State format 1 recognised a live session, and the runs of an
// MCP server, by a digest of the JSON of ferry's own structs. This package computes those digests
// again, so that such sessions and runs are still recognised after an upgrade.
//
// The structs here are frozen copies: their names, tags and order are what was hashed. Never change
// them, and add no new option to them. New sessions and servers use settings.Canonical.
package format1

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/state"
)

// known names the options that format 1 had.
var known = strings.Fields(`on name ref from no-workspace history max-size include withhold allow source mount file sync
	env fresh timeout idle detach check hold strict branch sandbox image entrypoint allow-sudo cap-add memory cpus pids
	net net-advisory capture upstream-proxy upstream-ca publish forward agent key setup tool no-lend env-file stand-in`)

// LaterOptions names the options in v that format 1 did not have. Nothing that it stored was started with them.
func LaterOptions(v settings.Values) (names []string) {
	for name := range v.Canonical() {
		if !slices.Contains(known, name) {
			names = append(names, name)
		}
	}
	return names
}

// SessionDigests returns what format 1 stored for a session: a digest of each group of settings, by its name.
// typed has the options from which s was resolved, and salt is the session's id.
func SessionDigests(s *spec.Spec, typed settings.Values, salt string) map[string]string {
	given := settings.Copy[options](typed)
	given.Tools.Setup = s.Tools.Setup
	configured := defaultsOf(s.Config)

	root := s.Dir
	if typed.NoWorkspace {
		root = ""
	}
	box := settings.Copy[resolvedSandbox](s.Sandbox)
	if box.Kind == protocol.Auto || box.Kind == protocol.Namespaces {
		box.Kind = ""
	}
	var trees []string
	for _, tree := range s.Layout.Trees {
		trees = append(trees, "tree "+tree.Root+" "+tree.Place())
	}
	mounts := settings.Copy[[]mount](s.Layout.Mounts)
	files := settings.Copy[[]sentFile](s.Layout.Files)
	slices.SortFunc(files, func(a, b sentFile) int { return strings.Compare(a.Dest, b.Dest) })
	rules := wishes{
		Hold:     settings.IsOn(s.Options.Hold),
		Strict:   settings.IsOn(s.Options.Strict),
		Include:  slices.Concat(configured.Include, anchored(typed.Include, s.Call.Folder())),
		Withhold: slices.Concat(configured.Withhold, anchored(typed.Withhold, s.Call.Folder())),
		Allow:    slices.Concat(configured.Allow, anchored(typed.Allow, s.Call.Folder())),
		MaxSize:  cmp.Or(s.Options.MaxSize, 4<<30),
	}
	rules.History, _ = settings.ParseHistory(s.Options.History) // Resolve has checked it

	digests := map[string]string{}
	for name, values := range map[string][]any{
		"checkout":                         {root, given.Ref, given.From},
		"node":                             {s.Options.On},
		"sandbox":                          {box},
		"variables":                        {slices.Sorted(slices.Values(spec.Environment(s.Env)))},
		"network":                          {given.Network, configured.Network},
		"agent or keys":                    {given.Agent, configured.Agent},
		"set-up or tools":                  {given.Tools, configured.Tools},
		"sources, mounts or files":         {trees, mounts, files},
		"rules for what travels and lands": {rules},
		"timeouts":                         {s.Timeout, s.Idle},
	} {
		encoded, _ := json.Marshal(values) // these are plain data
		digests[name] = state.Key(salt, string(encoded))
	}
	return digests
}

// ServerDigest returns the digest with which format 1 marked the runs of an MCP server.
// ok is false if the server has an option that format 1 did not have.
func ServerDigest(folder config.Folder, flags settings.Values, cfg *config.Config) (digest string, ok bool) {
	if len(LaterOptions(flags.Over(cfg.Run))) > 0 {
		return "", false
	}
	encoded, err := json.Marshal(struct {
		options
		Stdin, Stdout, Stderr    *struct{}
		Signals, Leave, Terminal struct{}
		Defaults                 defaults
		Toolchains               []toolchain
	}{options: settings.Copy[options](flags), Defaults: defaultsOf(cfg), Toolchains: settings.Copy[[]toolchain](cfg.Toolchains)})
	return state.Key(folder.Root, folder.Subfolder, string(encoded)), err == nil
}

func defaultsOf(cfg *config.Config) defaults {
	run := cfg.RunAsTyped()
	d := settings.Copy[defaults](run)
	d.Layout = settings.Copy[layout](run)
	return d
}

// anchored is all that format 1 did to the globs of a flag: it made those that are spelt as paths start at the root.
func anchored(globs []string, folder config.Folder) []string {
	globs = slices.Clone(globs)
	for i, glob := range globs {
		rest, isFullPath := strings.CutPrefix(glob, folder.Root+"/")
		switch {
		case folder.Root == "":
		case isFullPath:
			globs[i] = "/" + rest
		case folder.Subfolder != "" && (strings.HasPrefix(glob, "./") || strings.HasPrefix(glob, "../")):
			globs[i] = path.Join(ignore.Literal(strings.TrimSuffix(folder.Subfolder, "/")), glob)
		}
	}
	return globs
}

// options was ferry.Options.
type options struct {
	Command, Env             []string
	On, Name, Ref, From      string
	NoWorkspace              bool
	History                  string
	MaxSize                  int64
	Include, Withhold, Allow []string
	Fresh                    *bool
	Sources                  []source
	Mounts                   []mount
	Files                    []file
	Sync                     []synced
	Timeout, Idle            time.Duration
	Hold, Strict             *bool
	Branch                   string
	Detach                   bool
	Check                    string
	Sandbox                  sandbox
	Network                  struct {
		Allow                     []string
		Capture                   *bool
		UpstreamProxy, UpstreamCA string
		Publish, Forward          []string
		Advisory                  *bool
	}
	Agent agent
	Tools struct {
		Setup              string
		Folders            []string
		NoLend             *bool
		EnvFiles, StandIns []string
	}
}

// defaults was config.Run.
type defaults struct {
	On, History                   string
	MaxSize                       int64
	Timeout                       time.Duration
	Include, Withhold, Allow, Env []string
	Hold, Strict, Fresh           *bool
	Idle                          time.Duration
	Layout                        layout
	Sandbox                       sandbox
	Network                       struct {
		Allow                     []string
		Capture, Advisory         *bool
		UpstreamProxy, UpstreamCA string
		Publish, Forward          []string
	}
	Agent agent
	Tools struct {
		Setup    string
		Folders  []string `json:"Tool"`
		EnvFiles []string `json:"EnvFile"`
		StandIns []string `json:"StandIn"`
		NoLend   *bool
	}
}

type layout struct {
	Sources []source
	Mounts  []mount
	Files   []file
	Sync    []synced
}

type source struct{ Path, Name string }

type mount struct {
	Path, Name string
	Writable   bool
}

type file struct {
	Path    string
	Content []byte
	Dest    string
}

type synced struct{ Dir, Dest string }

type sandbox struct {
	Kind, Image           string
	Entrypoint, AllowSudo *bool
	CapAdd                []string
	Memory                int64
	CPUs                  float64
	Pids                  int
}

type agent struct {
	Profile string
	Keys    []string
}

type toolchain struct {
	Name                             string
	Lend, Caches, Hide, Dependencies []string
}

// resolvedSandbox was protocol.Sandbox. Two of its fields were always empty when it was hashed.
type resolvedSandbox struct {
	Kind, Image                   string
	Entrypoint, AllowSudo, Direct bool
	CapAdd                        []string
	Memory                        int64
	CPUs                          float64
	Pids                          int
	NoProgram                     string `json:"Program"`
	Mounts                        []mount
	NoBeside                      *struct{} `json:"Beside"`
}

// sentFile was protocol.File.
type sentFile struct {
	Dest       string
	Content    []byte
	Executable bool
}

// wishes was runs.Wishes.
type wishes struct {
	Hold, Strict             bool
	Branch                   string
	Include, Withhold, Allow []string
	History                  int
	MaxSize                  int64
}
