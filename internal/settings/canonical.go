package settings

import (
	"slices"
	"strconv"
	"strings"
)

// Canonical holds settings in a form that can be stored and compared: the texts of each option, by its name.
// An option that is unset, off or at its default is absent, so a new row in the table changes no stored form.
// Lists are sorted as far as their order means nothing.
//
// Live sessions and the runs of MCP servers are recognised by this form. A change in how
// an existing option is written here would cut users off from them.
type Canonical map[string][]string

// Canonical returns the canonical form of v. The command is no part of it.
func (v Values) Canonical() Canonical {
	c := Canonical{}
	for _, o := range Options() {
		if texts := o.field.canonical(&v); len(texts) > 0 {
			c[o.Name] = texts
		}
	}
	return c
}

// Set replaces an option's texts by a set of others, or removes the option if there are none.
func (c Canonical) Set(name string, texts ...string) {
	if len(texts) == 0 {
		delete(c, name)
		return
	}
	c[name] = asSet(texts)
}

// Differences returns, sorted, the names that c and other do not have the same texts for.
func (c Canonical) Differences(other Canonical) []string {
	var names []string
	for _, side := range []Canonical{c, other} {
		for name := range side {
			if !slices.Equal(c[name], other[name]) {
				names = append(names, name)
			}
		}
	}
	return asSet(names)
}

// Entry joins the parts of one entry of a list, so that different parts give different texts.
func Entry(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = strconv.Quote(part)
	}
	return strings.Join(quoted, " ")
}

func asSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

func inGivenOrder(texts []string) []string { return slices.Clone(texts) }

// byName sorts entries of the form NAME=VALUE. Those with the same name keep their order, since the later one wins.
func byName(entries []string) []string {
	name := func(entry string) string {
		before, _, _ := strings.Cut(entry, "=")
		return before
	}
	sorted := slices.Clone(entries)
	slices.SortStableFunc(sorted, func(a, b string) int { return strings.Compare(name(a), name(b)) })
	return slices.Compact(sorted)
}

// canonicalGlobs moves no glob past one with the opposite sense, since a "!" takes back only what comes before it.
func canonicalGlobs(globs []string) (sorted []string) {
	for len(globs) > 0 {
		negated := strings.HasPrefix(globs[0], "!")
		end := slices.IndexFunc(globs, func(glob string) bool { return strings.HasPrefix(glob, "!") != negated })
		if end < 0 {
			end = len(globs)
		}
		sorted = append(sorted, asSet(globs[:end])...)
		globs = globs[end:]
	}
	return sorted
}

// canonicalRules returns the rules of --net that are in force. "none" cancels those before it, and gives way to those after it.
func canonicalRules(lists []string) []string {
	var rules []string
	for _, list := range lists {
		for rule := range strings.SplitSeq(list, ",") {
			rule = strings.ToLower(strings.TrimSpace(rule))
			if rule == "none" || slices.Contains(rules, "none") {
				rules = nil
			}
			rules = append(rules, rule)
		}
	}
	return asSet(rules)
}

func canonicalCapabilities(texts []string) []string {
	names := slices.Clone(texts)
	for i, text := range texts {
		if name, err := ParseCapability(text); err == nil {
			names[i] = name
		}
	}
	return asSet(names)
}

func canonicalHistory(text string) string {
	depth, err := ParseHistory(text)
	switch {
	case err != nil:
		return text
	case depth == HistoryAuto:
		return ""
	case depth > 0:
		return strconv.Itoa(depth)
	}
	return strings.ToLower(strings.TrimSpace(text))
}

// unsetIf returns a function that turns one value, which means the same as none, into zero.
func unsetIf[T comparable](same T) func(T) T {
	return func(value T) T {
		var unset T
		if value == same {
			return unset
		}
		return value
	}
}
