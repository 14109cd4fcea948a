package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/settings"
)

// parsed is a flag that a function reads.
type parsed func(string) error

func (p parsed) Set(text string) error { return p(text) }
func (parsed) String() string          { return "" }
func (parsed) Type() string            { return "value" }

func into[T any](target *T, parse func(string) (T, error)) parsed {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

func (a *app) quietFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.voice.quiet, "quiet", "q", false, "print only warnings and errors")
}

// optional is a flag whose target stays nil unless it is given.
func optional[T any](target **T, parse func(string) (T, error)) parsed {
	return func(text string) error {
		*target = new(T)
		return into(*target, parse)(text)
	}
}

func switchFlag(cmd *cobra.Command, target **bool, name, usage string) {
	cmd.Flags().VarPF(switchValue{optional(target, strconv.ParseBool)}, name, "", usage).NoOptDefVal = "true"
}

type switchValue struct{ parsed }

func (switchValue) Type() string { return "bool" }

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
	return func() ferry.Options { return settings.Copy[ferry.Options](*values) }
}
