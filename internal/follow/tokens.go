package follow

import (
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// tokenStop says that --max-tokens has stopped a run or session, and what has become of its work.
func tokenStop(run *runs.Run, stop protocol.TokenStop) *fault.Error {
	why := "it had used the tokens that --max-tokens allows"
	goOn := "go on with: ferry run --from " + run.ID + " --max-tokens MORE -- COMMAND"
	if stop != protocol.LimitReached {
		why = "ferry could not count the tokens of its requests to a model, as --max-tokens needs"
		goOn = "`ferry traffic " + run.ID + "` shows the requests, and --max-tokens 0 lifts the limit"
	}
	stopped := func(work string) *fault.Error {
		return fault.New(fault.Refused, "%s was stopped, because %s%s", run.Title(), why, work).WithKind(fault.TokenLimit)
	}
	switch run.State {
	case runs.Running:
		return stopped("; its edits are safe").WithHint("fetch them with: ferry wait %s", run.ID)
	case runs.Held:
		return stopped("; its edits are held").
			WithHint("see them with `ferry diff %[1]s`, land them with `ferry apply %[1]s`; %[2]s", run.ID, goOn)
	}
	return stopped("").WithHint("%s", goOn)
}
