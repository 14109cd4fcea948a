package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// parseLeniently reads a command line that has been refused, to learn what the user asked for all the same.
// Parsing proper ends at the first mistake, and a flag such as --report may stand after that.
// Here every flag takes any text, and unknown flags are passed over.
func parseLeniently(verb *cobra.Command, commandLine []string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(verb.Name(), pflag.ContinueOnError)
	flags.Usage = func() {}
	flags.ParseErrorsAllowlist.UnknownFlags = true
	for _, declared := range []*pflag.FlagSet{verb.LocalFlags(), verb.InheritedFlags()} {
		declared.VisitAll(func(flag *pflag.Flag) {
			flags.StringP(flag.Name, flag.Shorthand, "", "")
			flags.Lookup(flag.Name).NoOptDefVal = flag.NoOptDefVal
		})
	}
	_, args, _ := verb.Root().Find(commandLine)
	args = slices.Clone(args)
	if verb.Name() == "run" {
		// The flags end at the command's first word. With no "--", the word after an unknown flag may be that one.
		flags.SetInterspersed(false)
		for i, arg := range args {
			if !slices.Contains(args, "--") && isUnknownFlag(flags, arg) {
				args[i] += "=itself"
			}
		}
	}
	_ = flags.Parse(args) // what stands before a mistake has been read
	return flags
}

func isUnknownFlag(flags *pflag.FlagSet, arg string) bool {
	if long, isLong := strings.CutPrefix(arg, "--"); isLong {
		name, _, _ := strings.Cut(long, "=")
		return flags.Lookup(name) == nil
	}
	return len(arg) > 1 && arg[0] == '-' && flags.ShorthandLookup(arg[1:2]) == nil
}

// valueOf returns the text that a flag was given, or "".
func valueOf(flags *pflag.FlagSet, name string) string {
	value, _ := flags.GetString(name)
	return value
}
