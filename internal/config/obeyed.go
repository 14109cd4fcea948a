package config

import (
	"cmp"
	"path/filepath"

	"github.com/ferry/ferry/internal/agent"
)

// ObeyedFiles lists the full paths of the user's config, of its registry of nodes, and as a glob, of the records of trust.
func (c *Config) ObeyedFiles(stateDir string) []string {
	own, _ := UserFile() // without a home folder there is none
	return []string{own, c.registry.path, filepath.Join(stateDir, "trust", "*")}
}

// Sketch returns the user's own profile of that name, or else agent.Sketch.
func (a *Agents) Sketch(name string) *agent.Profile { return cmp.Or(a.own[name], agent.Sketch(name)) }
