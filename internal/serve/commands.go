package serve

import "github.com/ferry/ferry"

// AsUser names a session, and who acts in it.
type AsUser struct {
	OnSession
	// User is USER[:GROUP], in a container that was started with the option user or allow_sudo.
	User string `json:"user,omitempty"`
}

func (c *call) sessionAs(p AsUser) *ferry.Session { return c.session(p.OnSession).As(p.User) }

// ExecParams describe a command in a session.
type ExecParams struct {
	AsUser
	Streams
	// Command is the program and its arguments.
	Command []string `json:"command"`
	// Cwd is where it starts, inside. A relative path counts from the session's workdir.
	Cwd string `json:"cwd,omitempty"`
	// Env adds to the session's variables.
	Env Variables `json:"env,omitempty"`
	// Timeout stops its process group after so many seconds. The default is the session's, and 0 is no limit.
	Timeout *float64 `json:"timeout,omitempty"`
	// Detach returns as soon as it has started.
	Detach bool `json:"detach,omitempty"`
}

// Executed is how a command has ended, and its output.
type Executed struct {
	// Exit has the command's id, and its code if it has ended.
	Exit *ferry.Exit `json:"exit" schema:"never-null"`
	// Output is what it has written.
	Output Output `json:"output"`
}

func (c *call) exec(p ExecParams) (Executed, error) {
	streams, taps := c.connect(p.Streams)
	options, err := p.options()
	if err != nil {
		return Executed{Output: taps.output()}, err
	}
	options.Streams = streams
	exit, err := c.sessionAs(p.AsUser).Exec(c.ctx, options)
	return Executed{exit, taps.output()}, err
}

func (p ExecParams) options() (options ferry.ExecOptions, err error) {
	options = ferry.ExecOptions{Command: p.Command, Dir: p.Cwd, Detach: p.Detach}
	if options.Env, err = p.Env.entries(); err != nil {
		return options, err
	}
	options.Timeout, err = timeout(p.Timeout)
	return options, err
}

// OnJob names a command in a session.
type OnJob struct {
	OnSession
	// Job is the command's id.
	Job string `json:"job"`
}

// AttachJobParams connect streams to a command.
type AttachJobParams struct {
	OnJob
	Streams
}

func (c *call) attachJob(p AttachJobParams) (Executed, error) {
	streams, taps := c.connect(p.Streams)
	exit, err := c.session(p.OnSession).Attach(c.ctx, p.Job, streams)
	return Executed{exit, taps.output()}, err
}

// JobLogsParams ask for a command's output.
type JobLogsParams struct {
	OnJob
	Listening
	// Follow waits for the command's end.
	Follow bool `json:"follow,omitempty"`
}

func (c *call) jobLogs(p JobLogsParams) (Executed, error) {
	taps := c.listen(p.Listening, 0)
	exit, err := c.session(p.OnSession).Logs(c.ctx, p.Job, taps.stdout, taps.stderr, p.Follow)
	return Executed{exit, taps.output()}, err
}

// JobList lists commands.
type JobList struct {
	// Jobs are those that run and the latest that have ended, oldest first.
	Jobs []ferry.Job `json:"jobs"`
}

func (c *call) jobs(p OnSession) (JobList, error) {
	jobs, err := c.session(p).Jobs(c.ctx)
	return JobList{orEmpty(jobs)}, err
}

// KillParams name a signal for a command.
type KillParams struct {
	OnJob
	// Signal goes to its process group. The default is TERM, and KILL five seconds later.
	Signal SignalName `json:"signal,omitempty"`
}

func (c *call) kill(p KillParams) (Nothing, error) {
	return Nothing{}, c.session(p.OnSession).Signal(c.ctx, p.Job, string(p.Signal))
}
