package serve

import (
	"context"
	"io"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/settings"
)

// Trip describes a run.
type Trip struct {
	InFolder
	// Command is the program and its arguments.
	Command []string `json:"command"`
	// Options are the flags of `ferry run`.
	Options Options `json:"options,omitzero"`
}

func (t Trip) options() (ferry.Options, error) {
	options, err := t.Options.forVerb(settings.Run)
	options.Command = t.Command
	return options, err
}

// RunParams describe a run and its streams.
type RunParams struct {
	Trip
	Streams
}

// Ran is a run and its command's output.
type Ran struct {
	// Result is the run's record.
	Result *ferry.Result `json:"result" schema:"never-null"`
	// Output is what the command has written.
	Output Output `json:"output"`
}

func (c *call) run(p RunParams) (Ran, error) {
	streams, taps := c.connect(p.Streams)
	options, err := p.options()
	if err != nil {
		return Ran{Output: taps.output()}, err
	}
	options.Streams = streams
	result, err := c.client.Run(c.ctx, options)
	c.tellWhatStayed(result)
	return Ran{result, taps.output()}, err
}

// tellWhatStayed names the secrets and other files that a run did not get. The run may be nil.
func (c *call) tellWhatStayed(run *ferry.Result) {
	if run == nil {
		return
	}
	for _, line := range c.server.DescribeSending(run) {
		c.tell(ferry.Event{Notice: line})
	}
}

// AttemptsParams describe several runs from one snapshot.
type AttemptsParams struct {
	Trip
	Listening
	// Count is how many attempts to make.
	Count int `json:"count"`
}

// Attempted has the outcome of each attempt.
type Attempted struct {
	// Attempts are in the order of their numbers. Each result has its own error.
	Attempts []Ran `json:"attempts"`
}

func (c *call) attempts(p AttemptsParams) (Attempted, error) {
	options, err := p.options()
	if err != nil {
		return Attempted{}, err
	}
	options.Streams = ferry.Streams{Signals: c.signals, Leave: c.leaving}
	tapsOf := map[int]taps{}
	results, err := c.client.Attempts(c.ctx, p.Count, options, func(attempt int) (stdout, stderr io.Writer) {
		tapsOf[attempt] = c.listen(p.Listening, attempt)
		return tapsOf[attempt].stdout, tapsOf[attempt].stderr
	})
	if len(results) > 0 {
		c.tellWhatStayed(results[0])
	}
	var answer Attempted
	for i, result := range results {
		answer.Attempts = append(answer.Attempts, Ran{result, tapsOf[i+1].output()})
	}
	return answer, err
}

// PlanParams describe a run that is only planned.
type PlanParams struct {
	InFolder
	// Command is the program and its arguments. It decides which agent's profile applies.
	Command []string `json:"command,omitempty"`
	// Options are the flags of `ferry run`.
	Options Options `json:"options,omitzero"`
}

func (c *call) plan(p PlanParams) (*ferry.Plan, error) {
	options, err := Trip(p).options()
	if err != nil {
		return nil, err
	}
	return c.client.Plan(c.ctx, options)
}

// OnRun names a run.
type OnRun struct {
	InFolder
	// Run is an id, a unique prefix of one, a name, or "last".
	Run string `json:"run"`
}

// onRun adapts a method of the library that takes nothing but a run.
func onRun(work func(*ferry.Client, context.Context, string) (*ferry.Result, error)) func(*call, OnRun) (*ferry.Result, error) {
	return func(c *call, p OnRun) (*ferry.Result, error) { return work(&c.client, c.ctx, p.Run) }
}

// AttachParams connect streams to a run.
type AttachParams struct {
	OnRun
	Streams
}

func (c *call) attach(p AttachParams) (Ran, error) {
	streams, taps := c.connect(p.Streams)
	result, err := c.client.Attach(c.ctx, p.Run, streams)
	return Ran{result, taps.output()}, err
}

// LogsParams ask for a run's output.
type LogsParams struct {
	OnRun
	Listening
	// Follow waits for the command's end.
	Follow bool `json:"follow,omitempty"`
}

// Logged is the output that a node has kept.
type Logged struct {
	// Output is from the last 16 MiB of each stream.
	Output Output `json:"output"`
}

func (c *call) logs(p LogsParams) (Logged, error) {
	taps := c.listen(p.Listening, 0)
	err := c.client.Logs(c.ctx, p.Run, taps.stdout, taps.stderr, p.Follow)
	return Logged{taps.output()}, err
}

// RunList lists runs.
type RunList struct {
	// Runs are newest first.
	Runs []*ferry.Result `json:"runs"`
}

func (c *call) list(InFolder) (RunList, error) {
	runs, err := c.client.List(c.ctx)
	return RunList{orEmpty(runs)}, err
}

// NodeList lists nodes.
type NodeList struct {
	// Nodes are those of the config and its registry.
	Nodes []ferry.Node `json:"nodes"`
}

func (c *call) nodes(InFolder) (NodeList, error) {
	nodes, err := c.client.Nodes(c.ctx)
	return NodeList{orEmpty(nodes)}, err
}
