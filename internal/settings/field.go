package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A field binds an option to its place in Values. The types that rows use are single, toggle, list and texts.
type field interface {
	form() form
	setFlag(v *Values, text string) error
	setKey(v *Values, text, file string) error
	show(v *Values) string
	// isGiven reports whether the value asks for anything. A switch that is off does not.
	isGiven(v *Values) bool
	// canonical returns the value's texts in a Canonical, or none if it counts as unset.
	canonical(v *Values) []string
	layOver(v, defaults *Values)
	validate(v *Values) error
	tighten(user, merged *Values, rule TrustRule) bool
	mayLoosen(project *Values, rule TrustRule) bool
}

type form struct {
	syntax   Syntax
	expected string
}

// A single is a field with one value, which a later source replaces.
type single[T comparable] struct {
	at       func(*Values) *T
	syntax   Syntax
	expected string
	// parse reads the text of a flag, and of a key too unless there is a parseKey.
	parse    func(text string) (T, error)
	parseKey func(text, file string) (T, error)
	// check judges a value that a caller of the library has set. It may be nil.
	check func(T) error
	// For the rule OnlyLower, isLower reports whether project allows no more than user, and least is the tightest value.
	isLower func(user, project T) bool
	least   T
	// normal returns the one spelling of values that mean the same, and zero for the default. It may be nil.
	normal func(T) T
}

// text returns a field that takes any one line.
func text(at func(*Values) *string) single[string] { return checkedText(at, nil) }

// checkedText returns a field whose text must pass check: a key's at once, and a flag's in Validate.
func checkedText(at func(*Values) *string, check func(string) error) single[string] {
	return single[string]{at: at, parse: verbatim, parseKey: checking(check), check: check}
}

// limit returns a field for a number that parse bounds, and whose zero means no limit.
func limit[T int | int64 | float64](at func(*Values) *T, expected string, parse func(string) (T, error), least T) single[T] {
	check := func(value T) error {
		_, err := parse(fmt.Sprint(value))
		return err
	}
	return single[T]{at: at, syntax: Number, expected: expected, parse: parse, check: check, isLower: lowerThan(T(0)), least: least}
}

// lowerThan compares limits of which zero stands for byDefault, and if that is zero too, for no limit.
func lowerThan[T ~int | ~int64 | ~float64](byDefault T) func(user, project T) bool {
	return func(user, project T) bool {
		before := cmp.Or(user, byDefault)
		after := cmp.Or(project, byDefault)
		return before == 0 || after != 0 && after <= before
	}
}

func verbatim(text string) (string, error) { return text, nil }

// checking makes a parseKey of a check, which may be nil.
func checking(check func(string) error) func(text, file string) (string, error) {
	return func(text, _ string) (string, error) {
		if check == nil {
			return text, nil
		}
		return text, check(text)
	}
}

func (f single[T]) form() form { return form{f.syntax, f.expected} }

func (f single[T]) setFlag(v *Values, text string) (err error) {
	*f.at(v), err = f.parse(text)
	return err
}

func (f single[T]) setKey(v *Values, text, file string) (err error) {
	if f.parseKey == nil {
		return f.setFlag(v, text)
	}
	*f.at(v), err = f.parseKey(text, file)
	return err
}

func (f single[T]) show(v *Values) string { return fmt.Sprint(*f.at(v)) }

func (f single[T]) isGiven(v *Values) bool {
	var unset T
	return *f.at(v) != unset
}

func (f single[T]) canonical(v *Values) []string {
	var unset T
	value := *f.at(v)
	if f.normal != nil {
		value = f.normal(value)
	}
	if value == unset {
		return nil
	}
	return []string{fmt.Sprint(value)}
}

func (f single[T]) layOver(v, defaults *Values) { *f.at(v) = cmp.Or(*f.at(v), *f.at(defaults)) }

func (f single[T]) validate(v *Values) error {
	if f.check == nil || !f.isGiven(v) {
		return nil
	}
	return f.check(*f.at(v))
}

func (f single[T]) tighten(user, merged *Values, rule TrustRule) bool {
	wanted := *f.at(merged)
	if wanted != *f.at(user) && !f.mayLower(rule, *f.at(user), wanted) {
		return false
	}
	*f.at(user) = wanted
	return true
}

func (f single[T]) mayLoosen(project *Values, rule TrustRule) bool {
	return !f.mayLower(rule, f.least, *f.at(project))
}

func (f single[T]) mayLower(rule TrustRule, user, project T) bool {
	return rule == OnlyLower && f.isLower != nil && f.isLower(user, project)
}

// plainSwitch returns a field for a switch that only a flag sets, so that off and unset are the same.
func plainSwitch(at func(*Values) *bool) single[bool] {
	return single[bool]{at: at, syntax: Switch, parse: strconv.ParseBool}
}

// A toggle is a field for a switch that may be on, off or unset.
type toggle func(*Values) **bool

// IsOn reports whether a switch is set, and true.
func IsOn(value *bool) bool { return value != nil && *value }

func (toggle) form() form { return form{syntax: Switch} }

func (at toggle) setFlag(v *Values, text string) error {
	on, err := strconv.ParseBool(text)
	*at(v) = &on
	return err
}

func (at toggle) setKey(v *Values, text, _ string) error { return at.setFlag(v, text) }

func (at toggle) show(v *Values) string { return strconv.FormatBool(IsOn(*at(v))) }

func (at toggle) isGiven(v *Values) bool { return IsOn(*at(v)) }

func (at toggle) canonical(v *Values) []string {
	if !at.isGiven(v) {
		return nil
	}
	return []string{"true"}
}

func (at toggle) layOver(v, defaults *Values) { *at(v) = cmp.Or(*at(v), *at(defaults)) }

func (toggle) validate(*Values) error { return nil }

func (at toggle) tighten(user, merged *Values, rule TrustRule) bool {
	if IsOn(*at(merged)) != IsOn(*at(user)) && at.mayLoosen(merged, rule) {
		return false
	}
	*at(user) = *at(merged)
	return true
}

func (at toggle) mayLoosen(project *Values, rule TrustRule) bool {
	if IsOn(*at(project)) {
		return rule != OnlyOn
	}
	return rule != OnlyOff
}

// A list is a field to which each source adds entries. Its functions are those of a single, for one entry.
type list[T any] struct {
	at       func(*Values) *[]T
	parse    func(text string) (T, error)
	parseKey func(text, file string) (T, error)
	// parts returns what an entry consists of, for its canonical form.
	parts func(T) []string
}

func (list[T]) form() form { return form{syntax: List} }

func (f list[T]) setFlag(v *Values, text string) error {
	entry, err := f.parse(text)
	*f.at(v) = append(*f.at(v), entry)
	return err
}

func (f list[T]) setKey(v *Values, text, file string) error {
	entry, err := f.parseKey(text, file)
	*f.at(v) = append(*f.at(v), entry)
	return err
}

func (list[T]) show(*Values) string { return "" }

func (f list[T]) isGiven(v *Values) bool { return len(*f.at(v)) > 0 }

func (f list[T]) canonical(v *Values) (entries []string) {
	for _, entry := range *f.at(v) {
		entries = append(entries, Entry(f.parts(entry)...))
	}
	return asSet(entries)
}

func (f list[T]) layOver(v, defaults *Values) { *f.at(v) = slices.Concat(*f.at(defaults), *f.at(v)) }

func (list[T]) validate(*Values) error { return nil }

func (f list[T]) tighten(user, merged *Values, _ TrustRule) bool {
	return len(*f.at(merged)) == len(*f.at(user))
}

func (f list[T]) mayLoosen(project *Values, _ TrustRule) bool { return f.isGiven(project) }

// texts is a list whose entries are kept as they were written.
type texts struct {
	at     func(*Values) *[]string
	syntax Syntax
	// checkKey judges an entry of a config or a variable, and check one from any source. Either may be nil.
	checkKey, check func(string) error
	// normal returns the list's canonical form. Without one, the list is a set.
	normal func([]string) []string
}

func (f texts) list() list[string] {
	return list[string]{at: f.at, parse: verbatim, parseKey: checking(f.checkKey)}
}

func (f texts) form() form { return form{syntax: cmp.Or(f.syntax, List)} }

func (f texts) setFlag(v *Values, text string) error { return f.list().setFlag(v, text) }

func (f texts) setKey(v *Values, text, file string) error { return f.list().setKey(v, text, file) }

func (texts) show(*Values) string { return "" }

func (f texts) isGiven(v *Values) bool { return f.list().isGiven(v) }

func (f texts) canonical(v *Values) []string {
	if f.normal == nil {
		return asSet(*f.at(v))
	}
	return f.normal(*f.at(v))
}

func (f texts) layOver(v, defaults *Values) { f.list().layOver(v, defaults) }

func (f texts) validate(v *Values) error {
	if f.check == nil {
		return nil
	}
	for _, entry := range *f.at(v) {
		if err := f.check(entry); err != nil {
			return err
		}
	}
	return nil
}

func (f texts) tighten(user, merged *Values, rule TrustRule) bool {
	added := (*f.at(merged))[len(*f.at(user)):]
	free, needTrust := rule.Split(added)
	*f.at(user) = slices.Concat(*f.at(user), free)
	return len(needTrust) == 0
}

func (f texts) mayLoosen(project *Values, rule TrustRule) bool {
	_, needTrust := rule.Split(*f.at(project))
	return len(needTrust) > 0
}

// Split sorts the entries that a project adds to a list into those that count at once, and those that need trust.
func (r TrustRule) Split(entries []string) (free, needTrust []string) {
	for _, entry := range entries {
		if r == OnlyPositive && !strings.HasPrefix(entry, "!") || r == OnlyNone && len(entries) == 1 && entry == "none" {
			free = append(free, entry)
		} else {
			needTrust = append(needTrust, entry)
		}
	}
	return free, needTrust
}
