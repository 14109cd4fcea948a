package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/settings"
)

// optionFlag is the flag of one row of the settings table.
type optionFlag struct {
	option settings.Option
	values *settings.Values
	given  []string
}

func (f *optionFlag) Set(text string) error {
	f.given = append(f.given, text)
	return f.option.SetFlag(f.values, text)
}

func (f *optionFlag) String() string {
	if len(f.given) == 0 {
		return ""
	}
	return f.given[len(f.given)-1]
}

func (f *optionFlag) Type() string {
	if f.option.Syntax() == settings.Switch {
		return "bool"
	}
	return "string"
}

// listFlag is an optionFlag that may be given again.
type listFlag struct{ *optionFlag }

func (f listFlag) GetSlice() []string { return f.given }

// optionFlags declares the flags that the settings table has for verb.
// The function that it returns gives their values once they are parsed.
func optionFlags(cmd *cobra.Command, verb settings.Verbs) func() ferry.Options {
	values := new(settings.Values)
	flags := cmd.Flags()
	flags.SortFlags = false
	// The command's own flags are not ferry's, with or without the two dashes.
	flags.SetInterspersed(false)
	for _, option := range settings.Options() {
		if !option.IsFlagOf(verb) {
			continue
		}
		value := &optionFlag{option: option, values: values}
		flag := flags.VarPF(value, option.Name, option.Short, option.Usage)
		flag.Hidden = option.NotFor&verb != 0
		if option.Syntax().IsList() {
			flag.Value = listFlag{value}
		} else if option.Syntax() == settings.Switch {
			flag.NoOptDefVal = "true"
		}
	}
	cmd.SetUsageFunc(printGroupedUsage)
	return func() ferry.Options { return settings.Copy[ferry.Options](*values) }
}

// printGroupedUsage prints the usage of a verb that has the table's flags, with a heading for each group of them.
func printGroupedUsage(cmd *cobra.Command) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
	listed := map[string]bool{}
	// section lists those of flags that no earlier section has, and that belong here.
	section := func(title string, flags *pflag.FlagSet, belongs func(name string) bool) {
		chosen := new(pflag.FlagSet)
		flags.VisitAll(func(flag *pflag.Flag) {
			if !listed[flag.Name] && belongs(flag.Name) {
				listed[flag.Name] = true
				chosen.AddFlag(flag)
			}
		})
		if chosen.HasAvailableFlags() {
			fmt.Fprintf(&text, "\n%s:\n%s", title, chosen.FlagUsages())
		}
	}
	for _, group := range settings.Groups {
		section(group.Title, cmd.LocalFlags(), func(name string) bool {
			return slices.ContainsFunc(group.Options, func(option settings.Option) bool { return option.Name == name })
		})
	}
	rest := func(string) bool { return true }
	section("Other flags", cmd.LocalFlags(), rest)
	section("Global Flags", cmd.InheritedFlags(), rest)
	_, err := fmt.Fprint(cmd.OutOrStderr(), text.String())
	return err
}
