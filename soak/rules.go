//go:build linux

package main

import (
	"slices"
	"strings"

	"github.com/ferry/ferry"
)

// A ruleEdit is a .gitignore that a command writes in a new folder, with a file that the rule is about.
type ruleEdit struct{ name, rule, file string }

// The checkout's own rules ignore lib/.
var (
	noRuleEdit = ruleEdit{name: "no rule edited"}
	ruleEdits  = []ruleEdit{
		noRuleEdit, noRuleEdit, noRuleEdit,
		{"a rule uncovers a file", "!lib/", "lib/work"}, {"a rule hides a file", "*", "work"},
	}
)

// pathFor is where the command with that token writes the file.
func (r ruleEdit) pathFor(token string) string { return "out/" + token + ".d/" + r.file }

// landLeftOut applies, by name, the files that a command's own ignore rule has kept out. It then drops those runs,
// which clean-up would otherwise keep because two results of one session have files in common.
func (e *episode) landLeftOut() {
	if e.ruleEdit.rule != "*" {
		return // what a rule uncovers must land unasked
	}
	for _, r := range e.records() {
		var missing []string
		for _, change := range r.Changes {
			if strings.Contains(change.Path, ".d/") && !e.has(change.Path) {
				missing = append(missing, change.Path)
			}
		}
		if len(missing) > 0 {
			if !slices.ContainsFunc(r.LeftOut, func(n ferry.Note) bool { return strings.Contains(n.Path, ".d/") }) {
				e.fail("run %s has not landed %q, and does not say so", r.ID, missing)
			}
			e.must(append([]string{"apply", r.ID}, missing...)...)
		}
		if len(r.LeftOut) > 0 {
			e.must("drop", r.ID)
		}
	}
}

// checkRuleEdit is for a command that is known to have written.
func (e *episode) checkRuleEdit(token string) {
	path := e.ruleEdit.pathFor(token)
	if e.ruleEdit != noRuleEdit && e.read(path) != token+"\n" && !strings.Contains(e.patches, "+++ b/"+path+"\n") {
		e.fail("%s is lost, after %s", path, e.ruleEdit.name)
	}
}
