package cli

import (
	"fmt"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/display"
)

// describeTokens gives a total and its parts, with each figure written by spell.
func describeTokens(used ferry.ModelUsage, spell func(int64) string) string {
	total := used.Input + used.Output + used.Cached
	return fmt.Sprintf("%s (%s in, %s out, %s cached)", spell(total), spell(used.Input), spell(used.Output), spell(used.Cached))
}

// describeUsage says what all of a run's models have used.
func describeUsage(usage *ferry.Usage, spell func(int64) string) string {
	text := describeTokens(ferry.ModelUsage{Input: usage.Input, Output: usage.Output, Cached: usage.Cached}, spell)
	if usage.Partial {
		return "at least " + text
	}
	return text
}

func inFull(count int64) string { return fmt.Sprint(count) }

func (p *printer) summarizeUsage(r *ferry.Result) {
	if r.Usage != nil && r.Finished {
		p.say("tokens used: %s", describeUsage(r.Usage, display.Brief))
	}
}

func showUsage(out *table, usage *ferry.Usage) {
	if usage == nil {
		return
	}
	out.row("tokens", describeUsage(usage, inFull))
	for _, used := range usage.Models {
		out.row("model", used.Model+": "+describeTokens(used, inFull))
	}
}
