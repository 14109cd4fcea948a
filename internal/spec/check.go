package spec

import (
	"strings"
	"unicode"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/settings"
)

// CheckCommand refuses an empty command.
func CheckCommand(command []string) error {
	if len(command) == 0 || command[0] == "" {
		return fault.New(fault.Usage, "there is no command to run").WithHint("put one after two dashes: ferry run -- make test")
	}
	return nil
}

// check refuses options that are out of range, or that do not go together whatever the config says.
func check(given settings.Values) error {
	const longestName = 100
	switch name := given.Name; {
	case given.Ref != "" && given.From != "":
		return errClash("--ref", "--from")
	case given.NoWorkspace && given.Ref+given.From+given.Branch != "":
		return errClash("--no-workspace", "--ref, --from or --branch")
	case given.Branch != "" && settings.IsOn(given.Hold):
		return errClash("--branch", "--hold")
	case len(given.Tools.StandIns) > 0 && (given.NoWorkspace || given.From != ""):
		return fault.New(fault.Usage, "--stand-in does not go with --no-workspace or --from").
			WithHint("leave it out; --from keeps the earlier run's stand-ins")
	case name == "last" || len(name) > longestName || strings.HasPrefix(name, "-") || strings.ContainsFunc(name, unicode.IsControl):
		return fault.New(fault.Usage, "a run cannot be named %q", name).
			WithHint("use up to 100 printable characters that start with no dash, and not \"last\"")
	}
	return given.Validate()
}

func errClash(a, b string) error {
	return fault.New(fault.Usage, "%s and %s do not go together", a, b).WithHint("leave out one of them")
}
