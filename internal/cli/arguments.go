package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ferry/ferry/internal/fault"
)

// refuseEmpty keeps a script's unset variable from standing for the last run,
// for every path, or for a flag that was left out.
func refuseEmpty(verb *cobra.Command, args []string) error {
	var name string
	verb.Flags().Visit(func(flag *pflag.Flag) {
		list, isList := flag.Value.(pflag.SliceValue)
		if isList && slices.Contains(list.GetSlice(), "") || flag.Value.Type() == "string" && flag.Value.String() == "" && flag.Name != "grep" {
			name = "--" + flag.Name
		}
	})
	if i := slices.Index(args, ""); i >= 0 && strings.Contains(verb.Use, "RUN") {
		name = []string{"RUN", "PATH"}[min(i, 1)]
	}
	if name == "" {
		return nil
	}
	return fault.New(fault.Usage, "%s is empty; nothing was done", name).WithHint("give it a value, or leave it out")
}
