package ferry

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/dotenv"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/toolchain"
)

// Tools says what the project needs beside its files. Relative paths start at the Client's Dir.
type Tools struct {
	// Setup is a shell command that runs first, in a new workspace and when a lockfile has changed.
	Setup string
	// Folders of the node's are lent read-only. One that starts with "~/" lies in its user's home.
	Folders []string
	// NoLend lends no package cache and no dependency folder. Toolchains are still lent.
	NoLend *bool
	// EnvFiles hold variables. Later ones beat earlier ones, and Options.Env beats them.
	// None of their values moves a key to another host, or allows one.
	EnvFiles []string
	// StandIns are PATH=FILE: FILE travels, one way, in the place of the withheld PATH.
	StandIns []string
}

type toolSettings struct {
	folders  []string
	noLend   bool
	standIns []standIn
	// ownEnv is the settings' Env before env files add to it. A command may have
	// written those, so only this may widen what a run reaches.
	ownEnv   []string
	envFiles []envFile
}

type envFile struct {
	content   []byte
	variables []string
}

type standIn struct {
	path    string // in the checkout
	content []byte
	mode    object.Mode
}

// The limits on files that are read whole.
const (
	maxEnvFile = 1 << 20
	maxStandIn = 16 << 20
)

// settleTools sets s.tools, and adds to s.Env.
func (s *settings) settleTools(ctx context.Context, k *call) error {
	defaults, tools := s.config.Run.Tools, &s.tools
	s.Tools.Setup, tools.noLend = cmp.Or(s.Tools.Setup, defaults.Setup), *cmp.Or(s.Tools.NoLend, defaults.NoLend, new(false))
	if strings.Contains(s.Tools.Setup, "\x00") {
		return fault.New(fault.Usage, "--setup holds a NUL byte").WithHint("give a shell command")
	}
	here, err := filepath.Abs(k.client.Dir)
	if err != nil {
		return err
	}
	for _, folder := range slices.Concat(defaults.Folders, s.Tools.Folders) {
		if folder == "" {
			return fault.New(fault.Usage, "--tool is empty").WithHint("give a folder of the node's")
		} else if !filepath.IsAbs(folder) && !strings.HasPrefix(folder, "~/") {
			folder = filepath.Join(here, folder)
		}
		tools.folders = append(tools.folders, folder)
		s.grant("tool " + folder)
	}
	for _, chain := range s.config.Toolchains {
		s.grant(fmt.Sprintf("tools %q", chain))
	}
	if tools.noLend {
		s.grant("no-lend")
	}
	root := cmp.Or(k.root(), here)
	if err := s.readEnvFiles(ctx, k, root, here); err != nil {
		return err
	}
	return s.readStandIns(ctx, k, root, here)
}

// readEnvFiles puts the variables of the config's files before the config's
// own, and those of the options' files before the options' own.
func (s *settings) readEnvFiles(ctx context.Context, k *call, root, here string) error {
	var reader dotenv.Reader
	read := func(files []string, from string) ([]string, error) {
		before := len(reader.Variables)
		for _, name := range files {
			data, _, err := s.readUntilSignal(ctx, k, "--env-file", from, name, maxEnvFile)
			known := len(reader.Variables)
			if err == nil {
				err = reader.Read(name, data)
			}
			if err != nil {
				return nil, err
			}
			s.tools.envFiles = append(s.tools.envFiles, envFile{data, reader.Variables[known:]})
		}
		return reader.Variables[before:], nil
	}
	configured, err := read(s.config.Run.Tools.EnvFiles, root)
	if err != nil {
		return err
	}
	given, err := read(s.Tools.EnvFiles, here)
	for _, warning := range reader.Warnings[:min(len(reader.Warnings), 5)] {
		k.notice("%s", warning)
	}
	own := min(len(s.config.Run.Env), len(s.Env))
	s.tools.ownEnv, s.Env = s.Env, slices.Concat(configured, s.Env[:own], given, s.Env[own:])
	return err
}

func (s *settings) readStandIns(ctx context.Context, k *call, root, here string) error {
	configured := s.config.Run.Tools.StandIns
	if s.NoWorkspace || s.From != "" {
		if len(s.Tools.StandIns) > 0 {
			return fault.New(fault.Usage, "--stand-in does not go with --no-workspace or --from").WithHint("leave it out; --from keeps the earlier run's stand-ins")
		}
		return nil
	}
	for i, text := range slices.Concat(configured, s.Tools.StandIns) {
		path, file, err := config.ParseStandIn(text)
		if err != nil {
			return err
		}
		from := root
		if i >= len(configured) {
			if from = here; !filepath.IsAbs(path) {
				path = filepath.Join(k.checkout.Subfolder, path)
			}
		}
		in := standIn{path: strings.TrimPrefix(filepath.Clean(path), root+"/")}
		if in.content, in.mode, err = s.readUntilSignal(ctx, k, "--stand-in", from, file, maxStandIn); err != nil {
			return err
		}
		s.tools.standIns = append(s.tools.standIns, in)
		s.grant("stand-in " + in.path)
	}
	return nil
}

// standIn changes the checkout's snapshot before it is put on record.
func (t *trip) standIn(snapshot *source.Snapshot) error {
	for _, in := range t.tools.standIns {
		if err := snapshot.StandIn(in.path, in.content, in.mode); err != nil {
			return err
		}
	}
	return nil
}

// refuseKeyFiles refuses to send an env file that holds one of the run's keys, under any name.
func (t *trip) refuseKeyFiles() error {
	for _, file := range t.tools.envFiles {
		held := slices.IndexFunc(t.agent.keys, func(key protocol.Key) bool { return slices.Contains(file.variables, key.Name+"="+key.Secret) })
		for i := 0; held >= 0 && i < len(t.parts); i++ {
			id, rules := t.parts[i].checkout.Hash().Sum(object.Blob, file.content), t.parts[i].origin.Rules(t.wishes)
			for _, entry := range t.snapshots[i].Manifest {
				if entry.ID == id && !rules.Allowed(entry.Path) {
					return fault.New(fault.Refused, "%q holds the key in %s, and would take it into the sandbox; nothing was sent", entry.Path, t.agent.keys[held].Name).
						WithHint("keep it home with --withhold %[1]s, or send it with --allow %[1]s", toolchain.Quote(entry.Path))
				}
			}
		}
	}
	return nil
}

// flagsGiven names the flags that a run in place cannot honour.
func (t Tools) flagsGiven() (flags []string) {
	for flag, given := range map[string]bool{
		"--setup": t.Setup != "", "--tool": len(t.Folders) > 0, "--no-lend": t.NoLend != nil && *t.NoLend,
		"--env-file": len(t.EnvFiles) > 0, "--stand-in": len(t.StandIns) > 0,
	} {
		if given {
			flags = append(flags, flag)
		}
	}
	slices.Sort(flags)
	return flags
}
