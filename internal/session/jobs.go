package session

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/protocol"
)

// Exit is how a command has ended.
type Exit = follow.Exit

// A Job is one command in a sandbox. See ferry.Job.
type Job struct {
	ID        string
	Command   []string
	Terminal  bool
	StartedAt time.Time
	Code      *int
}

// Jobs lists the commands that run, and the latest that have ended, oldest first. A run's own is the first, and has the run's id.
func (l Live) Jobs(ctx context.Context) ([]Job, error) {
	list, err := follow.Jobs(ctx, l.call, l.run, protocol.JobSignal{})
	if err != nil {
		return nil, err
	}
	jobs := []Job{}
	if !l.run.IsSession() {
		jobs = append(jobs, Job{ID: l.run.ID, Command: l.run.Command, Terminal: l.run.Terminal, StartedAt: l.run.Started})
	}
	for _, status := range list.Jobs {
		job := Job{ID: status.ID, Command: status.Args, Terminal: status.Terminal, StartedAt: time.Now().Add(-status.Age)}
		if ending := status.Ending; ending != nil && ending.TimedOut {
			job.Code = new(protocol.TimeoutCode)
		} else if ending != nil {
			job.Code = &ending.Code
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// SignalNames lists the signals that Signal takes.
func SignalNames() []string {
	names := []string{"KILL"}
	for name := range maps.Keys(protocol.Signals) {
		names = append(names, string(name))
	}
	slices.Sort(names)
	return names
}

// parseSignal takes a name as kill does, or one of the numbers that all systems agree on.
func parseSignal(text string) (protocol.Control, error) {
	name := strings.TrimPrefix(strings.ToUpper(text), "SIG")
	if numbered, isNumber := map[string]string{"1": "HUP", "2": "INT", "3": "QUIT", "9": "KILL", "15": "TERM"}[name]; isNumber {
		name = numbered
	}
	switch {
	case text == "":
		return protocol.Control{Stop: true}, nil
	case name == "KILL":
		return protocol.Control{Kill: true}, nil
	case slices.Contains(SignalNames(), name):
		return protocol.Control{Signal: protocol.Signal(name)}, nil
	}
	return protocol.Control{}, fault.New(fault.Usage, "ferry sends no signal %q", text).
		WithHint("name one of %s", strings.Join(SignalNames(), ", "))
}

// Signal sends the signal of that name to a command's process group. With "" it sends SIGTERM, and SIGKILL five seconds later.
func (l Live) Signal(ctx context.Context, id, name string) error {
	control, err := parseSignal(name)
	if err != nil {
		return err
	}
	// On the node, a session's own id stands for the session itself.
	if id == l.run.ID && l.run.IsSession() {
		return l.errNoJob(id)
	}
	list, err := follow.Jobs(ctx, l.call, l.run, protocol.JobSignal{To: id, Control: control})
	if err != nil || list.Signalled {
		return err
	}
	if _, err := l.findJob(list, id); err != nil {
		return err
	}
	return fault.New(fault.Usage, "command %s has ended already", id).WithKind(fault.NotFound).
		WithHint("`ferry ps %s` has its exit code", l.run.Ref())
}

// Attach connects streams to a command that Exec has started, and follows it to its end.
func (l Live) Attach(ctx context.Context, id string, streams call.Streams) (*follow.Exit, error) {
	if id == l.run.ID && !l.run.IsSession() {
		return nil, fault.New(fault.Usage, "%s is the run's own command, whose end is the run's", id).WithHint("ferry attach %s", id)
	}
	list, err := follow.Jobs(ctx, l.call, l.run, protocol.JobSignal{})
	if err != nil {
		return nil, err
	}
	job, err := l.findJob(list, id)
	if err != nil {
		return nil, err
	}
	return follow.AttachJob(ctx, l.call, l.run, job, streams)
}

func (l Live) findJob(list *protocol.JobList, id string) (protocol.JobStatus, error) {
	i := slices.IndexFunc(list.Jobs, func(job protocol.JobStatus) bool { return job.ID == id })
	if i < 0 {
		return protocol.JobStatus{}, l.errNoJob(id)
	}
	return list.Jobs[i], nil
}

func (l Live) errNoJob(id string) error {
	return fault.New(fault.Usage, "%s has no command %q", l.run.Title(), id).WithKind(fault.NotFound).
		WithHint("`ferry ps %s` lists its commands", l.run.Ref())
}

// knownShells are those that a user may have beside bash and sh. Any other SHELL, such as nologin, may be no shell at all.
var knownShells = []string{"zsh", "fish", "ksh", "mksh", "tcsh", "csh", "dash", "ash", "nu", "elvish", "xonsh"}

// ShellCommand starts the user's shell if the sandbox has one of that name, or else bash, or else sh.
func ShellCommand() []string {
	choices, prepare := "command -v bash || command -v sh", ""
	own := filepath.Base(os.Getenv("SHELL"))
	if slices.Contains(knownShells, own) {
		choices = fmt.Sprintf("command -v %s || %s", own, choices)
	}
	if own == "zsh" {
		prepare = "true >>~/.zshrc; " // without one, zsh opens with its questions for a new user
	}
	return []string{"sh", "-c", shellStart + choices + `)"; ` + prepare + shellEnd}
}

// shellStart and shellEnd are the ends of the script of ShellCommand.
const shellStart, shellEnd = `export SHELL="$(`, `exec "$SHELL"`

// IsShell reports whether args are those of ShellCommand, for any user.
func IsShell(args []string) bool {
	return len(args) == 3 && args[0] == "sh" && strings.HasPrefix(args[2], shellStart) && strings.HasSuffix(args[2], shellEnd)
}
