//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry"
)

func (e *episode) records() (own []ferry.Result) {
	o := e.call(nil, "ferry", "ls", "--json")
	if err := json.Unmarshal([]byte(o.stdout), &own); err != nil {
		e.fail("%v: %s", err, o)
	}
	return slices.DeleteFunc(own, func(r ferry.Result) bool { return !strings.HasPrefix(r.Name, e.name) && r.Session != e.name })
}

// recoverAsUser does what a user would do after a fault, once: it ends the session, waits for running commands, and
// applies held results. It lands one of several attempts, and reads and drops the others.
func (e *episode) recoverAsUser() {
	if e.kind.name == "session" {
		e.ferry("session", "down", e.name)
	}
	records := e.records()
	if slices.ContainsFunc(records, func(r ferry.Result) bool { return r.State == ferry.Running }) {
		for _, r := range records {
			if r.State == ferry.Running {
				e.ferry("wait", r.ID)
			}
		}
		records = e.records()
	}
	landed := false
	for _, r := range records {
		e.checkEnding(r)
		switch {
		case r.State == ferry.Running:
			e.fail("run %s is still out after `ferry wait`", r.ID)
		case r.State != ferry.Held && r.State != ferry.Undone:
		case r.Attempt != nil && landed:
			e.patches += e.ferry("diff", r.ID).stdout
			e.must("drop", r.ID)
		default:
			landed = true
			e.must("apply", r.ID)
		}
	}
}

func (e *episode) must(args ...string) {
	if e.ferry(args...).code != 0 {
		e.fail("`ferry %s` failed, with no fault under way", args[0])
	}
}

// checkEnding checks that a command which no fault has stopped ended with its own exit code.
func (e *episode) checkEnding(r ferry.Result) {
	stopped := e.struck && e.fault.endsCommand
	if r.Session == "" && !stopped && r.State != ferry.Failed && (r.ExitCode == nil || *r.ExitCode != e.code) {
		e.fail("run %s is %s, without its command's exit code %d", r.ID, r.State, e.code)
	}
}

func (e *episode) tokens() []string {
	switch e.kind.name {
	case "session":
		return []string{e.name + "-1", e.name + "-2"}
	case "attempts":
		var tokens []string
		for n := range attemptCount {
			tokens = append(tokens, fmt.Sprint(e.name, "-", n+1))
		}
		return tokens
	}
	return []string{e.name}
}

// witnessSaw returns how many times the command with this token reached a stage, and resets the count.
func (e *episode) witnessSaw(token, stage string) int {
	path := e.witness + "/" + token + "." + stage
	marks, _ := os.ReadFile(path) // a missing file means zero times
	_ = os.Remove(path)
	return len(marks)
}

func (e *episode) check() {
	if !e.struck && len(e.surprises) > 0 {
		e.fail("with no fault, %q ended with %d", e.surprises[0].args[1], e.surprises[0].code)
	}
	for _, token := range e.tokens() {
		e.checkToken(token)
	}
	if mine := e.read("mine"); !strings.HasSuffix(mine, e.name+"\n") || strings.Count(mine, "\n") != e.played+1 {
		e.fail("an edit made at home is lost")
	}
	if stray := e.strayChanges(); len(stray) > 0 {
		e.fail("what no command wrote has landed: %q", stray)
	}
	if lines := strings.Count(e.read("journal"), "\n"); lines < e.journalLines {
		e.fail("the journal has shrunk from %d lines to %d", e.journalLines, lines)
	} else {
		e.journalLines = lines
	}
	fault := e.fault.name
	if !e.struck {
		fault = noFault.name
	}
	for _, what := range []string{
		runsMade, "by place: " + string(e.place), "by kind: " + e.kind.name, "by fault: " + fault,
		"by damage: " + e.damage.name, "by rule: " + e.ruleEdit.name,
	} {
		e.add(what)
	}
	if *verbose {
		log.Printf("%s: struck %v, %d steps", e, e.struck, len(e.steps))
	}
}

func (e *episode) checkToken(token string) {
	started := e.witnessSaw(token, "started")
	wrote := e.witnessSaw(token, "wrote") > 0
	wrote = wrote || slices.ContainsFunc(e.steps, func(o outcome) bool { return strings.Contains(o.stdout, "wrote "+token+".") })
	copies := strings.Count(e.read("out/"+token), token) + strings.Count(e.patches, "+++ b/out/"+token+"\n")
	lines := strings.Count(e.read("journal")+e.read("journal-1")+e.read("journal-2"), token+"\n")
	wrote = wrote || !e.struck
	switch {
	case started > 1 || copies > 1 || lines > 1:
		e.fail("%s was done twice: it started %d times, and is %d times in its file and %d in the journal", token, started, copies, lines)
	case wrote && (copies == 0 || lines == 0 && !strings.Contains(e.patches, "+"+token+"\n")):
		e.fail("%s should have come home, and is lost", token)
	case wrote:
		e.checkRuleEdit(token)
		e.add("commands known to have written, whose edits came home")
	}
}
