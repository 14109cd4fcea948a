package main

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manual returns a man page for verb and for each one below it, by name. Cobra's own
// generator reads help as Markdown, and so takes "*.DOMAIN" and a_name for emphasis.
func manual(verb *cobra.Command) map[string]string {
	pages := map[string]string{pageName(verb): pageOf(verb)}
	for _, child := range children(verb) {
		maps.Copy(pages, manual(child))
	}
	return pages
}

func pageName(verb *cobra.Command) string { return strings.ReplaceAll(verb.CommandPath(), " ", "-") }

func children(verb *cobra.Command) (shown []*cobra.Command) {
	for _, child := range verb.Commands() {
		if child.IsAvailableCommand() {
			shown = append(shown, child)
		}
	}
	return shown
}

type page struct{ strings.Builder }

var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`, "\n.", "\n\\&.", "…", "...")

// add formats one request, and the lines after it, with texts that stay text.
func (p *page) add(format string, texts ...string) {
	escaped := make([]any, len(texts))
	for i, text := range texts {
		escaped[i] = roff.Replace("\n" + text)[1:]
	}
	_, _ = fmt.Fprintf(p, format+"\n", escaped...)
}

func (p *page) entry(term, meaning string) { p.add(".TP\n\\fB%s\\fR\n%s", term, meaning) }

func pageOf(verb *cobra.Command) string {
	p := new(page)
	p.add(`.TH "%s" 1 "" ferry "ferry manual"`+"\n.nh\n.ad l", strings.ToUpper(pageName(verb)))
	p.add(".SH NAME\n%s \\- %s", pageName(verb), strings.ToLower(verb.Short[:1])+verb.Short[1:])
	usage := strings.TrimPrefix(verb.UseLine(), verb.CommandPath())
	if verb.HasSubCommands() {
		usage = " VERB [flags]"
	}
	p.add(".SH SYNOPSIS\n\\fB%s\\fR%s", verb.CommandPath(), usage)
	p.add(".SH DESCRIPTION")
	for i, paragraph := range strings.Split(cmp.Or(verb.Long, verb.Short+"."), "\n\n") {
		if i > 0 {
			p.add(".PP")
		}
		p.add("%s", paragraph)
	}
	if verb.HasSubCommands() {
		p.add(".SH VERBS")
		for _, child := range children(verb) {
			p.add(".TP\n\\fB%s\\fR(1)\n%s", pageName(child), child.Short)
		}
	}
	p.add(".SH OPTIONS")
	verb.LocalFlags().VisitAll(p.flag)
	verb.InheritedFlags().VisitAll(p.flag)
	if verb.Example != "" {
		p.add(".SH EXAMPLES\n.nf\n%s\n.fi", verb.Example)
	}
	if verb.HasParent() {
		p.add(".SH SEE ALSO\n\\fB%s\\fR(1)", pageName(verb.Parent()))
	} else {
		p.reference()
	}
	return p.String()
}

func (p *page) flag(flag *pflag.Flag) {
	if flag.Hidden {
		return
	}
	value, usage := pflag.UnquoteUsage(flag)
	term := strings.TrimSpace("--" + flag.Name + " " + value)
	if flag.Shorthand != "" {
		term = "-" + flag.Shorthand + ", " + term
	}
	p.entry(term, usage)
}

// reference is what holds for every verb.
func (p *page) reference() {
	p.add(".SH EXIT STATUS\nThe command's own, or 124 after its timeout, unless ferry has something to say:")
	p.entry("2", "Wrong usage or config.")
	p.entry("80", "No node can take the run.")
	p.entry("81", "A credential is missing or unreadable.")
	p.entry("82", "The snapshot or the transfer failed.")
	p.entry("83", "The result is safe but could not be landed.")
	p.entry("84", "The command cannot be contained as asked.")
	p.entry("85", "Refused by a limit or rule.")
	p.add(".SH FILES")
	p.entry("~/.config/ferry/config.toml", "Your config. $FERRY_CONFIG or $XDG_CONFIG_HOME moves it.")
	p.entry(".ferry.toml", "A project's config. What widens rights counts only after ferry trust.")
	p.entry("~/.local/state/ferry", "Runs, results and workspaces. $FERRY_HOME or $XDG_STATE_HOME moves it.")
	p.add(".SH SEE ALSO\nThe full manual is in the folder docs of the archive, or in /usr/share/doc/ferry.")
}
