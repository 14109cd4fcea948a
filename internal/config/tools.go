package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// Tools holds the defaults for the flags of its subject. Zero means unset.
// Relative paths of EnvFile and StandIn start at the checkout's root.
type Tools struct {
	Setup                  string
	Tool, EnvFile, StandIn []string
	NoLend                 *bool
}

// keys are those of [run].
func (x *Tools) keys(string) []key {
	return []key{
		{name: "setup", set: setScript(&x.Setup)},
		{name: "tool", set: addList(&x.Tool, checkNodePath)},
		{name: "env_file", set: addList(&x.EnvFile, nil)},
		{name: "stand_in", set: addList(&x.StandIn, func(text string) error {
			_, _, err := ParseStandIn(text)
			return err
		})},
		{name: "no_lend", set: setSwitch(&x.NoLend)},
	}
}

// setScript takes text of several lines too.
func setScript(to *string) func(any) error {
	return func(value any) error {
		script, ok := value.(string)
		if !ok {
			return setText(to)(value)
		}
		*to = strings.TrimSpace(strings.ReplaceAll(script, "\r\n", "\n"))
		_, err := asText(strings.NewReplacer("\n", " ", "\t", " ").Replace(*to))
		return err
	}
}

// ParseStandIn reads PATH=FILE.
func ParseStandIn(text string) (path, file string, err error) {
	if path, file, _ = strings.Cut(text, "="); path == "" || file == "" {
		return "", "", fault.New(fault.Usage, "the stand-in %q is not PATH=FILE", text).WithHint("write, for one, .env=.env.example")
	}
	return path, file, nil
}

// ExpandHome replaces the "~" that starts a path of this machine's.
func ExpandHome(path string) (string, error) { return expandHome(path) }

func checkNodePath(path string) error {
	if !filepath.IsAbs(path) && !strings.HasPrefix(path, "~/") {
		return fault.New(fault.Usage, "%q is no full path", path).WithHint("start it with /, or with ~/ for the home of the node's user")
	}
	return nil
}

// narrowed takes the user's settings and the same with a project's laid over.
// It returns the latter without what widens rights, and notes that in w.
func (x Tools) narrowed(merged Tools, w *widenings) Tools {
	w.text("setup", x.Setup, merged.Setup)
	w.list("tool", x.Tool, merged.Tool)
	w.list("env_file", x.EnvFile, merged.EnvFile)
	w.list("stand_in", x.StandIn, merged.StandIn)
	x.NoLend = w.keepOn("no_lend", x.NoLend, merged.NoLend)
	return x
}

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
		{name: "lend", set: addList(&c.Lend, checkNodePath)},
		{name: "caches", set: addList(&c.Caches, checkNodePath)},
		{name: "hide", set: addList(&c.Hide, checkNodePath)},
		{name: "dependencies", set: addList(&c.Dependencies, nil)},
	}
}
