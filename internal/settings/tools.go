package settings

import (
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// Tools holds the options that say what the project needs beside its files.
// In a config, the relative paths of EnvFiles and StandIns start at the checkout's root.
type Tools struct {
	Setup    string
	Folders  []string
	NoLend   *bool
	EnvFiles []string
	StandIns []string
}

var toolOptions = []Option{
	{
		Name: "setup", Usage: "run `COMMAND` first, in a new workspace and when a lockfile has changed",
		Secret: true,
		field:  single[string]{at: func(v *Values) *string { return &v.Tools.Setup }, syntax: Script, parse: verbatim, check: checkSetup},
	},
	{
		Name: "tool", Usage: "also lend the node's file or folder at `PATH`, read-only",
		Note:  "In a config, the path must start with `/` or `~/`.",
		field: texts{at: func(v *Values) *[]string { return &v.Tools.Folders }, checkKey: CheckNodePath, check: checkTool},
	},
	{
		Name: "no-lend", Usage: "lend no package cache, node_modules or virtualenv",
		Project: OnlyOn,
		field:   toggle(func(v *Values) **bool { return &v.Tools.NoLend }),
	},
	{
		Name: "env-file", Usage: "pass the variables in `FILE`",
		Note:  "In a config, a relative path starts at the checkout's root.",
		field: texts{at: func(v *Values) *[]string { return &v.Tools.EnvFiles }, normal: inGivenOrder},
	},
	{
		Name: "stand-in", Usage: "send FILE in the place of a withheld PATH, one way: `PATH=FILE`",
		Note:  "In a config, a relative path starts at the checkout's root.",
		field: texts{at: func(v *Values) *[]string { return &v.Tools.StandIns }, checkKey: checkStandIn, normal: byName},
	},
}

func checkSetup(command string) error {
	if strings.Contains(command, "\x00") {
		return fault.New(fault.Usage, "--setup holds a NUL byte").WithHint("give a shell command")
	}
	return nil
}

func checkTool(folder string) error {
	if folder == "" {
		return fault.New(fault.Usage, "--tool is empty").WithHint("give a folder of the node's")
	}
	return nil
}

// ParseStandIn reads PATH=FILE.
func ParseStandIn(text string) (path, file string, err error) {
	path, file, _ = strings.Cut(text, "=")
	if path == "" || file == "" {
		return "", "", fault.New(fault.Usage, "the stand-in %q is not PATH=FILE", text).WithHint("write, for one, .env=.env.example")
	}
	return path, file, nil
}

func checkStandIn(text string) error {
	_, _, err := ParseStandIn(text)
	return err
}
