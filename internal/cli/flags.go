package cli

import (
	"strconv"

	"github.com/spf13/cobra"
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
	cmd.Flags().BoolVarP(&a.printer.quiet, "quiet", "q", false, "print only warnings and errors")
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
