// Package obeyed finds where the files really lie that ferry runs or obeys at home. Some may lie in a checkout, as when
// a repository of dotfiles is linked into the home folder. A result that changed one would choose what ferry does next.
package obeyed

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
)

// Why says why such a file is protected.
const Why = "ferry runs or obeys it on this machine"

// Check returns a function that reports whether a full path with no symlink above it is such a file, or is on the way to one.
// It looks at the user's settings when it is first called. relays are the MCP servers that a run has had started here.
func Check(stateDir string, relays []protocol.Relay) func(full string) bool {
	found := sync.OnceValue(func() places { return placesOf(list(stateDir, relays)) })
	return func(full string) bool { return found().has(full) }
}

// places are folded paths. Those with a "*" are globs.
type places struct {
	exact map[string]bool
	globs []string
}

func placesOf(files []string) places {
	for _, file := range files {
		if filepath.IsAbs(file) && strings.Contains(file, "*") {
			files = append(files, paths.Matches(file)...) // each may be a symlink
		}
	}
	p := places{exact: map[string]bool{}}
	for _, place := range paths.Ways(files) {
		place = landing.FoldName(place)
		p.exact[place] = true
		if strings.Contains(place, "*") {
			p.globs = append(p.globs, place)
		}
	}
	return p
}

func (p places) has(full string) bool {
	full = landing.FoldName(full)
	return p.exact[full] || slices.ContainsFunc(p.globs, func(glob string) bool {
		star := strings.IndexByte(glob, '*')
		rest, starts := strings.CutPrefix(full, glob[:star])
		matches, _ := path.Match(glob[star:], rest)
		return starts && matches
	})
}

// list returns the files by the paths at which ferry looks for them.
func list(stateDir string, relays []protocol.Relay) []string {
	home := &agent.Home{Dir: os.Getenv("HOME"), Getenv: os.Getenv}
	cfg, err := config.Load("", stateDir)
	if err != nil {
		cfg = &config.Config{} // the built-in profiles still count, and so does the file with the mistake
	}
	files := slices.Concat(cfg.ObeyedFiles(stateDir), home.ObeyedCloudFiles(), ofPrograms(home))
	files = append(files, home.NamedInCommand(cfg.NotifyCommand)...)
	for _, line := range cfg.Agents.KeyCommands {
		files = append(files, home.NamedInCommand(line)...)
	}
	for _, name := range cfg.Agents.Names() {
		files = append(files, home.ObeyedFiles(cfg.Agents.Sketch(name))...)
		for _, server := range cfg.Run.Agent.MCP {
			relays = append(slices.Clip(relays), protocol.Relay{Name: server, Profile: name})
		}
	}
	for _, relay := range relays {
		// The relay of a server that only listens on a port has no profile.
		if profile, _ := cfg.Agents.Profile(relay.Profile, nil); profile != nil {
			files = append(files, home.ObeyedServerFiles(profile, relay)...)
		}
	}
	return files
}

// programs are those that ferry starts at home.
var programs = []string{"ferry", "git", "ssh", "docker", "podman", "kubectl", "gh", "glab", "az", "npm", "devcontainer", "secret-tool"}

// ofPrograms lists those programs, and the configs that can have one of them start another, or choose a server.
func ofPrograms(home *agent.Home) (files []string) {
	for _, program := range programs {
		files = append(files, home.OnPath(program)...)
	}
	for _, variable := range []string{"KUBECONFIG", "CONTAINERS_CONF", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig"} {
		files = append(files, filepath.SplitList(os.Getenv(variable))...)
	}
	configs := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home.Dir+"/.config")
	files = append(files, home.Dir+"/.kube/config", home.Dir+"/.npmrc", configs+"/containers/containers.conf",
		cmp.Or(os.Getenv("DOCKER_CONFIG"), home.Dir+"/.docker")+"/config.json",
		cmp.Or(os.Getenv("GH_CONFIG_DIR"), configs+"/gh")+"/*.yml", cmp.Or(os.Getenv("GLAB_CONFIG_DIR"), configs+"/glab-cli")+"/*.yml")
	for _, file := range withIncluded(home, []string{home.Dir + "/.ssh/config"}, "Include", home.Dir+"/.ssh") {
		files = append(files, file)
		for _, line := range agent.Values(read(file), "ProxyCommand") {
			files = append(files, home.NamedInCommand(line)...)
		}
	}
	ofGit := []string{home.Dir + "/.gitconfig", configs + "/git/config", os.Getenv("GIT_CONFIG_GLOBAL")}
	return append(files, withIncluded(home, ofGit, "path", "")...)
}

// withIncluded adds the files that configs include by key. Their paths count from dir, or if that is "", from the including file.
func withIncluded(home *agent.Home, configs []string, key, dir string) []string {
	const most = 200 // a config may include itself by ever longer paths
	for i := 0; i < min(len(configs), most); i++ {
		for _, line := range agent.Values(read(configs[i]), key) {
			for _, word := range agent.ShellWords(line) {
				included := home.NamedFile(cmp.Or(dir, filepath.Dir(configs[i])), word)
				configs = append(configs, slices.Compact(append([]string{included}, paths.Matches(included)...))...)
			}
		}
	}
	return configs
}

// read returns "" for what is no regular file.
func read(file string) string {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := os.ReadFile(file)
	return string(content)
}
