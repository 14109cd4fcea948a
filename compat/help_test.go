package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ferry/ferry/internal/cli"
)

// verbs returns verb and all below it.
func verbs(verb *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{verb}
	for _, child := range verb.Commands() {
		all = append(all, verbs(child)...)
	}
	return all
}

func TestTheHelpOfEveryVerb(t *testing.T) {
	var help strings.Builder
	for _, verb := range verbs(cli.Verbs()) {
		fmt.Fprintf(&help, "$ %s --help\n", verb.CommandPath())
		root := cli.Verbs()
		root.SetOut(&help)
		root.SetArgs(append(strings.Fields(verb.CommandPath())[1:], "--help"))
		if err := root.Execute(); err != nil {
			t.Errorf("%s --help: %v", verb.CommandPath(), err)
		}
		help.WriteString("\n")
	}
	wantGolden(t, "help.txt", help.String())
}

func TestTheVerbsAndFlags(t *testing.T) {
	var usage []string
	for _, verb := range verbs(cli.Verbs()) {
		path := verb.CommandPath()
		usage = append(usage, path)
		for _, alias := range verb.Aliases {
			usage = append(usage, path+", also "+alias)
		}
		add := func(flag *pflag.Flag) {
			line := path + " --" + flag.Name
			if flag.NoOptDefVal == "" {
				line += " VALUE"
			}
			usage = append(usage, line)
			if flag.Shorthand != "" {
				usage = append(usage, line+", also -"+flag.Shorthand)
			}
		}
		verb.LocalFlags().VisitAll(add)
		verb.InheritedFlags().VisitAll(add)
	}
	wantLines(t, "flags.txt", usage)
}
