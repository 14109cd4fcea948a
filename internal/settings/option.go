// Package settings is the one table of a run's options. Flags, config keys, FERRY_*
// variables, what an untrusted project may set, and the reference page all derive from it.
//
// To add an option, give it a field and a row in the file of its group, give
// ferry.Options a field of the same name, and run `go generate ./internal/reference`.
package settings

import (
	"slices"
	"strings"
)

// A Group is the options that help and the reference list under one heading.
type Group struct {
	Title string
	// Subject names the group in the message that refuses to reuse a session.
	Subject string
	Options []Option
}

const landingSubject = "rules for what travels and lands"

// Groups is the table.
var Groups = []Group{
	{"Where it runs", "node", placeOptions},
	{"What travels", landingSubject, travelOptions},
	{"Beside the checkout", "sources, mounts or files", layoutOptions},
	{"The command", "the command", commandOptions},
	{"Coming home", landingSubject, landingOptions},
	{"Sandbox", "sandbox", slices.Concat(sandboxOptions, gpuOptions, recipeOptions, imageOptions)},
	{"Network", "network", networkOptions},
	{"Agent", "agent or keys", agentOptions},
	{"Tools", "set-up or tools", toolOptions},
}

// Options returns every row of the table, in order.
func Options() []Option {
	var all []Option
	for _, group := range Groups {
		all = append(all, group.Options...)
	}
	return all
}

// An Option is one row of the table. A column that is left out has its cautious value:
// a project needs trust to set the option, and a run inside a sandbox refuses it.
type Option struct {
	// Name and Short are the flag's, without dashes.
	Name, Short string
	// Usage is the flag's line of help. The word in backquotes stands for its value.
	Usage string
	// Note is whole sentences that the reference page adds to Usage.
	Note string
	// Only names the verbs that have the flag, if not all do.
	Only Verbs
	// NotFor names the verbs that hide the flag, and explain why they refuse it.
	NotFor Verbs
	// FlagOnly options have no config key and no variable.
	FlagOnly bool
	// Project says what a .ferry.toml may set before the user trusts it.
	Project TrustRule
	// InPlace lets a run inside a sandbox take the flag. InPlaceValues lets it take only those values.
	InPlace       bool
	InPlaceValues []string
	// Secret says that the value may hold a secret, so that only a salted digest of it is stored, unless Bequeath clears it.
	Secret bool

	field field
}

// Verbs is a set of the verbs that take options.
type Verbs uint8

// The verbs that take options.
const (
	Run Verbs = 1 << iota
	Plan
	SessionUp
	MCP
)

// A TrustRule says which values of an option count in a project that is not trusted.
// A value that changes nothing always counts.
type TrustRule int

// The rules. One that does not fit the option's type counts as Never.
const (
	Never        TrustRule = iota // every value needs trust
	OnlyOn                        // a switch may be turned on
	OnlyOff                       // a switch may be turned off
	OnlyLower                     // a limit may be set or lowered
	OnlyPositive                  // a list may gain globs that do not start with "!"
	OnlyNone                      // a list may be cancelled with ["none"]
	Forbidden                     // not even a trusted project may have the key
)

// Syntax is how a config file or a variable spells an option's value.
type Syntax int

// The syntaxes.
const (
	Text          Syntax = iota // one line, without the spaces around it
	Path                        // one line, as it is
	Script                      // text that may have several lines
	Switch                      // true or false
	Quantity                    // text, or a whole number
	Number                      // text, or any number
	List                        // a list of texts
	PortList                    // a list of texts or whole numbers
	PassingGlobs                // a list of globs that let files through
	WithheldGlobs               // a list of globs that keep files home
)

// IsList reports whether values add up, where otherwise the last one counts.
func (s Syntax) IsList() bool { return s >= List }

// Key is the option's name under [run].
func (o Option) Key() string { return strings.ReplaceAll(o.Name, "-", "_") }

// Variable is the name of the option's environment variable.
func (o Option) Variable() string { return "FERRY_" + strings.ToUpper(o.Key()) }

// IsFlagOf reports whether verb has the option's flag.
func (o Option) IsFlagOf(verb Verbs) bool { return o.Only == 0 || o.Only&verb != 0 }

// Syntax returns how a config spells the option's value.
func (o Option) Syntax() Syntax { return o.field.form().syntax }

// Expected describes the value of a Quantity or a Number, as in `a size such as "4GiB"`.
func (o Option) Expected() string { return o.field.form().expected }

// SetFlag stores the text of the option's flag in v. A list gains one entry.
func (o Option) SetFlag(v *Values, text string) error { return o.field.setFlag(v, text) }

// SetKey is SetFlag for the text of a key in the config at file, or of a variable if file is "".
func (o Option) SetKey(v *Values, text, file string) error { return o.field.setKey(v, text, file) }

// Show returns the option's value in v as text, or "" if it is a list.
func (o Option) Show(v Values) string { return o.field.show(&v) }

// Tighten takes the user's settings, and the same with a project's laid over them. It gives user
// as much of the option's new value as needs no trust, and reports whether that was all of it.
func (o Option) Tighten(user *Values, merged Values) bool {
	return o.field.tighten(user, &merged, o.Project)
}

// MayLoosen reports whether the value that a project sets would need trust from the most cautious user.
func (o Option) MayLoosen(project Values) bool { return o.field.mayLoosen(&project, o.Project) }

// Over returns v laid over defaults: what v leaves unset comes from defaults,
// and a list holds the entries of defaults and then those of v.
func (v Values) Over(defaults Values) Values {
	for _, o := range Options() {
		o.field.layOver(&v, &defaults)
	}
	return v
}

// Validate holds a caller of the library to the values that the flags take.
// It judges each option alone, and knows nothing of clashes between them.
func (v Values) Validate() error {
	for _, o := range Options() {
		if err := o.field.validate(&v); err != nil {
			return err
		}
	}
	for _, arg := range v.Command {
		if err := CheckArgument(arg); err != nil {
			return err
		}
	}
	return nil
}

// RefusedInPlace returns the first flag in v that a run inside a sandbox cannot honour, or "".
func (v Values) RefusedInPlace() string {
	for _, o := range Options() {
		if o.InPlace || !o.field.isGiven(&v) || slices.Contains(o.InPlaceValues, o.Show(v)) {
			continue
		}
		if o.Short != "" {
			return "-" + o.Short
		}
		return "--" + o.Name
	}
	return ""
}
