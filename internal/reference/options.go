package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/ferry/ferry/internal/settings"
)

const optionsIntroduction = `# Options

These are the options of ´ferry run´, ´ferry plan´, ´ferry session up´ and ´ferry mcp´. Most can be set in three ways: by a
flag, by a key under ´[run]´ in a config file, and by a variable.

´´´toml
[run]
max_size = "1GiB"      # the same as --max-size 1GiB, or FERRY_MAX_SIZE=1GiB
withhold = ["*.sql"]
hold = true
´´´

A flag beats a variable, a variable beats the project's ´.ferry.toml´, and that beats your own config. Lists are not
replaced: they add up, starting with the entries in your own config. To add several entries with flags, repeat the flag.

Different flags may come in any order. Within one list the order matters only where entries contradict each other: the
later value of a variable wins, and a glob that starts with ´!´ takes back the globs before it.

## Values

- **A switch** is ´true´ or ´false´ in a config, and ´1´ or ´0´ in a variable. Write ´--hold=false´ to turn off a switch
  that a config turns on.
- **A list** is written ´["a", "b"]´ in a config. In a variable, commas separate its entries.
- **A size** is a number of bytes, or text such as ´"500M"´ or ´"1.5GiB"´. The units ´K´, ´M´, ´G´, ´T´ and ´KiB´ to ´TiB´ are
  powers of 1024, and ´KB´ to ´TB´ are powers of 1000.
- **A duration** needs a unit, as in ´"90s"´, ´"1h30m"´ or ´"7d"´. One of more than 50 years counts as 50 years.
- **An empty variable** counts as unset.

## Trust

A ´.ferry.toml´ comes with the checkout, so someone else may have written it. The column "Needs trust" says whether ferry
ignores the key in that file until you run ´ferry trust´. A value that equals your own setting never needs trust.`

func writeOptions(p *page) error { //nolint:unparam // every page has this signature
	p.paragraph(backquoted(optionsIntroduction))
	var inPlace []string
	for _, group := range settings.Groups {
		p.paragraph("## " + group.Title)
		p.table("Flag", "What it does", "Key and variable", "Needs trust")
		for _, option := range group.Options {
			p.row(flagCell(option), meaningCell(option), keyCell(option), trustCell(option))
			inPlace = append(inPlace, takenInPlace(option)...)
		}
	}
	p.paragraph("## Inside a sandbox")
	p.paragraph("Inside one of ferry's own sandboxes, `ferry run` runs its command in place. There it accepts only " +
		inWords(inPlace) + ". It refuses the other flags on this page with exit code 84.")
	return nil
}

func flagCell(option settings.Option) string {
	text := "--" + option.Name
	if option.Syntax() != settings.Switch {
		_, quoted, _ := strings.Cut(option.Usage, "`")
		placeholder, _, _ := strings.Cut(quoted, "`")
		text += " " + placeholder
	}
	if option.Short != "" {
		return code("-"+option.Short) + ", " + code(text)
	}
	return code(text)
}

var (
	// A line of help may end in its default, or in the form of its value, which the flag's cell shows.
	defaultAtEnd = regexp.MustCompile(` \(default:? (.*)\)$`)
	formAtEnd    = regexp.MustCompile(": `[^`]*`$")
	// literal matches the words of a line of help that Markdown should show as code.
	literal = regexp.MustCompile(`--[a-z-]+|\*\.DOMAIN|ferry traffic`)
)

// meaningCell makes sentences of an option's line of help.
func meaningCell(option settings.Option) string {
	usage := formAtEnd.ReplaceAllString(option.Usage, "")
	usage = defaultAtEnd.ReplaceAllString(usage, ". The default is $1")
	sentences := []string{sentence(literal.ReplaceAllString(usage, "`$0`"))}
	if option.Note != "" {
		sentences = append(sentences, option.Note)
	}
	if verbs := verbsOf(option); len(verbs) < len(verbNames) {
		sentences = append(sentences, "The flag is only for "+inWords(verbs)+".")
	}
	return strings.Join(sentences, " ")
}

var verbNames = []struct {
	verb settings.Verbs
	name string
}{{settings.Run, "run"}, {settings.Plan, "plan"}, {settings.SessionUp, "session up"}, {settings.MCP, "mcp"}}

func verbsOf(option settings.Option) (names []string) {
	for _, each := range verbNames {
		if option.IsFlagOf(each.verb) && option.NotFor&each.verb == 0 {
			names = append(names, code(each.name))
		}
	}
	return names
}

func keyCell(option settings.Option) string {
	if option.FlagOnly {
		return "none"
	}
	names := code(option.Key()) + ", " + code(option.Variable())
	if option.Syntax().IsList() {
		return names + " (a list)"
	}
	return names
}

func trustCell(option settings.Option) string {
	if option.FlagOnly {
		return ""
	}
	return map[settings.TrustRule]string{
		settings.Never:        "Yes.",
		settings.OnlyOn:       "Yes, unless it is `true`.",
		settings.OnlyOff:      "Yes, unless it is `false`.",
		settings.OnlyLower:    "Yes, unless it only tightens your setting.",
		settings.OnlyPositive: "Only a glob that starts with `!` needs trust.",
		settings.OnlyNone:     "Yes, unless it is `[\"none\"]`.",
		settings.Forbidden:    "A project cannot set it, even when trusted.",
	}[option.Project]
}

// takenInPlace returns the forms of an option's flag that a run inside a sandbox accepts.
func takenInPlace(option settings.Option) (forms []string) {
	if option.InPlace && option.IsFlagOf(settings.Run) {
		return []string{code("--" + option.Name)}
	}
	for _, value := range option.InPlaceValues {
		forms = append(forms, code(fmt.Sprintf("--%s %s", option.Name, value)))
	}
	return forms
}
