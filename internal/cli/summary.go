package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/toolchain"
)

func noted(n ferry.Note) string { return fmt.Sprintf("%s (%s)", n.Path, n.Reason) }

func itself(text string) string { return text }

func withRule(w ferry.Withheld) string { return noted(ferry.Note{Path: w.Path, Reason: w.Rule}) }

// worthNaming leaves out what lies only in history and has been named before.
func worthNaming(list []ferry.Withheld) []ferry.Withheld {
	return slices.DeleteFunc(slices.Clone(list), func(w ferry.Withheld) bool { return w.InHistory && w.Repeated })
}

// summarizeSending says what the command did not get.
func (p *printer) summarizeSending(r *ferry.Result) {
	for _, line := range describeSending(r) {
		p.say("%s", line)
	}
}

func describeSending(r *ferry.Result) (lines []string) {
	// Beside a failure the flag would read as its cure, so there only a hint that rests on evidence names it.
	remedy := func(text string) string {
		if r.ExitCode != nil && *r.ExitCode != 0 {
			return ""
		}
		return "; --allow GLOB " + text
	}
	if withheld := worthNaming(r.Withheld); len(withheld) > 0 {
		lines = append(lines, "withheld "+some(withheld, 3, withRule)+remedy("sends one"))
	}
	if masked := worthNaming(r.Masked); len(masked) > 0 {
		const text = "masked %s: the command sees a placeholder, and your value stays%s"
		lines = append(lines, fmt.Sprintf(text, some(masked, 3, withRule), remedy("sends the real one")))
	}
	if len(r.Skipped) > 0 {
		lines = append(lines, "not sent: "+some(r.Skipped, 3, noted))
	}
	return lines
}

// called names a run by its id, and by its name if it has one.
func called(r *ferry.Result) string {
	if r.Name == "" {
		return "run " + r.ID
	}
	return fmt.Sprintf("run %s (%s)", r.ID, r.Name)
}

// describeLanding says what a landing has written.
func describeLanding(written []ferry.Change) string {
	if len(written) == 0 {
		return "had no file to write"
	}
	return "landed " + describeChanges(written)
}

// summarize says what has become of a run's result.
func (p *printer) summarize(r *ferry.Result) {
	p.summarizeUsage(r)
	// The changes of a run that went on from another include that one's, which it does not write again.
	p.summarizeAs(r, "run "+r.ID, r.From != "" && r.Applied != nil)
	p.summarizeOutput(r)
}

// summarizeApply says what an apply has landed, which may be less than the run has changed.
func (p *printer) summarizeApply(r *ferry.Result) { p.summarizeAs(r, called(r), true) }

// summarizeAs calls the run by name. With onlyApplied, it lists as landed only what this call has landed.
func (p *printer) summarizeAs(r *ferry.Result, name string, onlyApplied bool) {
	if r.TimedOut {
		p.warn("the command was stopped at its timeout")
	}
	if r.OutOfMemory {
		p.warn("a process was killed for using more memory than the sandbox may have; --memory sets that")
	}
	out := map[string]bool{}
	for _, note := range r.LeftOut {
		out[note.Path] = true
	}
	changes := slices.DeleteFunc(slices.Clone(r.Changes), func(c ferry.Change) bool { return out[c.Path] })
	what := describeChanges(changes)
	if len(changes) == 0 && len(r.Commits) > 0 {
		what = count(len(r.Commits), "commit") + " and no change to a file"
	}
	if code := r.CheckExitCode; code != nil && *code == 0 {
		p.say("the check passed")
	} else if code != nil {
		p.warn("the check failed, with exit code %d", *code)
	}
	for _, t := range r.Trees {
		if r.State == ferry.Held && t.State == ferry.Landed {
			p.say("run %s landed its changes in %s", r.ID, t.Dir)
		}
	}
	switch {
	case r.State == ferry.Landed && r.Branch != "":
		p.say("%s is on branch %s, with %s", name, r.Branch, what)
	case r.State == ferry.Landed && onlyApplied && len(changes) > 0:
		p.say("%s %s", name, describeLanding(r.Applied))
	case r.State == ferry.Landed && r.Applied == nil:
		p.say("%s had already landed %s", name, what)
	case r.State == ferry.Landed:
		p.say("%s landed %s", name, what)
	case r.State == ferry.Undone:
		p.say("%s is undone; `ferry apply %s` lands it again", name, r.ID)
	case r.State == ferry.Held && r.Error == nil && len(changes)+len(r.Commits) > 0:
		p.say("%s holds %s", name, what)
		p.say("see it with `ferry diff %[1]s`, land it with `ferry apply %[1]s`", r.ID)
	case r.State == ferry.Held && r.Error == nil:
		p.say("%s landed nothing, and holds what is left out", name)
	case r.State == ferry.Unchanged && len(r.LeftOut) > 0:
		p.say("%s brought nothing home", name)
	case r.State == ferry.Unchanged && r.ID != "":
		p.say("%s changed nothing", name)
	case r.State == ferry.Running && r.Error == nil:
		p.say("run %[1]s is running (%[2]s); come back with `ferry attach %[1]s` or `ferry wait %[1]s`", r.ID, r.Node)
	}
	p.warnOfDeadline("run "+r.ID, r.Deadline)
	p.summarizeMerges(r)
	p.summarizeCommits(r)
	p.summarizeAdoption(r)
	p.list("left out", r.LeftOut, r.ID)
	has := func(kind ferry.NoteKind) bool {
		return slices.ContainsFunc(r.LeftOut, func(n ferry.Note) bool { return n.Kind == kind })
	}
	if r.Branch != "" && has(ferry.NoteProtected) {
		p.warn("read such a file with `ferry diff %[1]s`, then add it with `ferry apply %[1]s --branch %[2]s --allow PATH`",
			r.ID, toolchain.Quote(r.Branch))
	} else if has(ferry.NoteProtected) || has(ferry.NoteIgnored) {
		p.warn("read such a file with `ferry diff %[1]s`, then let it in with `ferry apply %[1]s PATH`", r.ID)
	}
}

// summarizeOutput names the ignored output that has not come home.
func (p *printer) summarizeOutput(r *ferry.Result) {
	if len(r.Output) == 0 {
		return
	}
	fetch := fmt.Sprintf(", and `ferry cp %s:PATH DEST` fetches it now", cmp.Or(r.Session, r.ID))
	// A pod's workspace ends with its run, and a visit that has changed nothing leaves no record.
	if r.Sandbox == "pod" && r.Session == "" || r.ID == "" {
		fetch = ""
	}
	p.say("ignored output did not come home: %s; --out GLOB brings it%s", some(r.Output, 5, itself), fetch)
}

// warnOfDeadline takes the deadline of a run or session, which has one only while it is out.
func (p *printer) warnOfDeadline(what string, deadline *time.Time) {
	if deadline != nil {
		p.warn("%s: its pod ends at %s, and work that is not home by then is lost", what, deadline.Local().Format("15:04 on Jan 2"))
	}
}

func describeChanges(changes []ferry.Change) string {
	listed := some(changes, 5, func(c ferry.Change) string { return strings.ToUpper(string(c.Kind[:1])) + " " + c.Path })
	return strings.TrimSuffix(count(len(changes), "change")+": "+listed, ": ")
}

func (p *printer) summarizeMerges(r *ferry.Result) {
	// Merged and Marked are of the last landing that wrote something.
	wrote := r.Applied == nil || len(r.Applied) > 0
	if wrote && len(r.Merged) > 0 {
		p.say("merged with your edits: %s", some(r.Merged, 5, itself))
	}
	if wrote && len(r.Marked) > 0 {
		p.warn("conflict markers are in: %s", some(r.Marked, 20, itself))
	}
	// The error names the first.
	if len(r.Conflicts) > 1 {
		p.list("conflict", r.Conflicts, r.ID)
	}
}

func (p *printer) summarizeCommits(r *ferry.Result) {
	const most = 10
	for _, c := range r.Commits[:min(len(r.Commits), most)] {
		where := c.Ref
		if r.State != ferry.Landed {
			where = "once landed, " + where
		}
		p.say("commit %.10s %s (%s%s)", c.ID, c.Subject, where, strings.TrimSuffix(" in "+c.Repo, " in "))
	}
	if len(r.Commits) > most {
		p.say("and %s: ferry show %s", count(len(r.Commits)-most, "more commit"), r.ID)
	}
}

func (p *printer) list(label string, notes []ferry.Note, run string) {
	const most = 10
	for _, note := range notes[:min(len(notes), most)] {
		p.warn("%s: %s", label, noted(note))
	}
	if len(notes) > most {
		p.warn("and %d more: ferry show %s", len(notes)-most, run)
	}
}

var phaseOrder = []string{"snapshot", "connect", "prepare", "setup", "command", "capture", "check", "receive", "land", "total"}

func timings(r *ferry.Result) string {
	var parts []string
	for _, phase := range phaseOrder {
		if ms, ok := r.TimingsMS[phase]; ok {
			parts = append(parts, fmt.Sprintf("%s %.1f", phase, ms))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none") + " (ms)"
}

func traffic(r *ferry.Result) string {
	return fmt.Sprintf("%s sent, %s received", source.FormatSize(r.BytesSent), source.FormatSize(r.BytesReceived))
}
