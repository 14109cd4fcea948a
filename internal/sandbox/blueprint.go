//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// blueprint is all that init needs to build a sandbox.
type blueprint struct {
	Identity identity
	Stage    string  // an empty node folder on which the new root is assembled
	Mounts   []mount // parents first
	Etc      map[string]string
	Path     []pathEntry
}

type mountKind int

const (
	readOnly mountKind = iota // the node's Source
	writable                  // the node's Source
	symlink                   // to Source
	mask                      // something empty, over what another mount shows
)

type mount struct {
	Kind           mountKind
	Source, Target string
}

// draw decides what a sandbox shows, and returns its environment, less PATH.
func draw(config Config, id identity) (*blueprint, []string, error) {
	for _, folder := range []*string{&config.Workspace, &config.Home, &config.Scratch} {
		resolved, ok := resolve(*folder)
		if !ok {
			return nil, nil, fmt.Errorf("the folder %q is missing", *folder)
		}
		*folder = resolved
	}
	user := currentAccount()
	v := newView(user.homes, append([]string{config.Workspace, config.Home, config.Scratch}, config.Hide...))
	plan := &blueprint{Identity: id, Stage: filepath.Join(config.Scratch, "root")}
	if err := os.Mkdir(plan.Stage, 0o700); err != nil {
		return nil, nil, err
	}

	own := []mount{{writable, config.Workspace, workspaceDir}, {writable, config.Home, v.home}}
	for name, target := range map[string]string{"tmp": "/tmp", "var-tmp": "/var/tmp"} {
		source := filepath.Join(config.Scratch, name)
		if err := os.Mkdir(source, 0o700); err != nil {
			return nil, nil, err
		}
		if err := os.Chmod(source, os.ModeSticky|0o777); err != nil {
			return nil, nil, err
		}
		own = append(own, mount{writable, source, target})
	}
	for _, bind := range config.ReadOnly {
		target := filepath.Clean(bind.Target)
		if !strings.HasPrefix(target, ferryDir+"/") || slices.Contains([]string{Program, nodeProfile, ownEtc}, target) {
			return nil, nil, fmt.Errorf("%q is no free path under %s", bind.Target, ferryDir)
		}
		own = append(own, mount{readOnly, bind.Source, target})
	}
	if profile, ok := resolve("/etc/profile"); ok && v.shows(profile) {
		own = append(own, mount{readOnly, profile, nodeProfile})
	}

	path, goEnv := lendGo(v, lendPath(v, config.Path))
	plan.Path = path
	plan.Mounts = v.mounts(own)
	shell := user.shellInside(v)
	plan.Etc = etcFiles(user.name, v.home, shell, id.Inside)
	env := []string{"HOME=" + v.home, "USER=" + user.name, "LOGNAME=" + user.name, "SHELL=" + shell}
	return plan, append(env, goEnv...), nil
}
