package config

import (
	"slices"

	"github.com/ferry/ferry/internal/settings"
)

// Toolchains holds the user's additions to the toolchain table.
type Toolchains []Toolchain

// A Toolchain is one [tools.NAME]. All but Dependencies are paths on a node.
type Toolchain struct {
	Name               string
	Lend, Caches, Hide []string
	// Dependencies are globs for more of a checkout's ignored folders to lend.
	Dependencies []string
}

// keys are those at the top of the user's config.
func (t *Toolchains) keys(doc *document) []key {
	return []key{{name: "tools", keys: new(Toolchain).keys(), named: func(name string, table map[string]any) error {
		chain := Toolchain{Name: name}
		err := doc.apply([]string{"tools", name}, table, chain.keys())
		*t = append(slices.Clip(*t), chain)
		return err
	}}}
}

func (c *Toolchain) keys() []key {
	return []key{
		{name: "lend", set: addList(&c.Lend, settings.CheckNodePath)},
		{name: "caches", set: addList(&c.Caches, settings.CheckNodePath)},
		{name: "hide", set: addList(&c.Hide, settings.CheckNodePath)},
		{name: "dependencies", set: addList(&c.Dependencies, nil)},
	}
}
