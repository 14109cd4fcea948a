// Package top is the full-screen view of `ferry top`: the runs on all nodes, and the screen or diff of one.
//
// It is a Bubble Tea program. The model never waits: whatever asks a node runs on a goroutine of its own, and
// comes back as a message. Keys act on a run by its id, and never by its row.
package top

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
)

// library is what the view needs of a [ferry.Client].
type library interface {
	Monitor(ctx context.Context, every time.Duration, update func([]*ferry.Result)) error
	Screen(ctx context.Context, run string, show func(rows []string)) error
	Show(ctx context.Context, run string) (*ferry.Result, error)
	patch(ctx context.Context, run string, out io.Writer) (remarks []string, err error)
	jobs(ctx context.Context, run string) ([]ferry.Job, error)
	Allow(ctx context.Context, run string, rules ...string) (*ferry.Result, error)
	Apply(ctx context.Context, run string, options ferry.ApplyOptions) (*ferry.Result, error)
	Stop(ctx context.Context, run string) (*ferry.Result, error)
	Drop(ctx context.Context, run string, options ferry.DropOptions) (*ferry.Result, error)
}

// realLibrary is the library itself.
type realLibrary struct{ *ferry.Client }

// patch is Diff. It returns that call's notices, which belong beside the diff and are no news.
func (l realLibrary) patch(ctx context.Context, run string, out io.Writer) (remarks []string, err error) {
	client := *l.Client
	client.Notify = func(event ferry.Event) {
		if event.Notice != "" {
			remarks = append(remarks, event.Notice)
		}
	}
	err = client.Diff(ctx, run, out, ferry.DiffOptions{})
	return remarks, err
}

func (l realLibrary) jobs(ctx context.Context, run string) ([]ferry.Job, error) {
	session, err := l.Enter(ctx, run)
	if err != nil {
		return nil, err
	}
	return session.Jobs(ctx)
}

// Options say how to show the view.
type Options struct {
	// Program is the ferry command, which gets the terminal for an attach or a shell.
	Program string
	// Color is false if the user wants no colours.
	Color bool
	// All lists every run from the start, and not only the live, held and recent ones.
	All bool
}

// refresh is the time between two questions to a node.
const refresh = time.Second

// Run shows the view on the terminal of stdin and stdout, until the user leaves it.
func Run(ctx context.Context, client ferry.Client, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	profile := colorprofile.ASCII
	if options.Color {
		profile = max(profile, colorprofile.Env(os.Environ()))
	}
	m := newModel(ctx, realLibrary{&client}, options)
	program := tea.NewProgram(m, tea.WithContext(ctx), tea.WithColorProfile(profile))
	m.send = program.Send
	client.Notify = func(event ferry.Event) {
		if event.Notice != "" {
			program.Send(noticeMsg(event.Notice))
		}
	}
	_, err := program.Run()
	if err != nil && !errors.Is(err, tea.ErrInterrupted) {
		return fault.New(fault.Usage, "the view has ended: %w; the runs go on", err).WithHint("`ferry ls` lists them")
	}
	return m.failure
}
