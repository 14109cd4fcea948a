package cli

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func (a *app) watchVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "watch [RUN]", Short: "Keep your files and a live sandbox in step, both ways, until Ctrl-C", Args: cobra.MaximumNArgs(1),
		Example: "  ferry run -d --name fix -- claude && ferry watch fix\n  ferry watch dev",
	}
	a.quietFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ending := []os.Signal{os.Interrupt, syscall.SIGTERM}
		if !signal.Ignored(syscall.SIGHUP) {
			ending = append(ending, syscall.SIGHUP)
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), ending...)
		defer stop()
		// A second signal ends ferry at once, which loses nothing either.
		context.AfterFunc(ctx, stop)
		s, err := a.client.Enter(ctx, runArg(args))
		if err != nil {
			return err
		}
		a.client.Notify = func(event ferry.Event) {
			if event.Phase == ferry.Ready {
				a.printer.say("in step with %s (%s); Ctrl-C ends the watch", cmp.Or(s.Name, s.ID), s.Node)
			}
			a.printer.event(event)
		}
		watched, err := s.Watch(ctx, a.printer.watchNews)
		a.printer.summarizeWatch(s, watched)
		if watched.Held != nil {
			a.exitCode = int(ferry.CodeHeld)
		}
		return err
	}
	return cmd
}

func (p *printer) watchNews(news ferry.WatchNews) {
	if len(news.Sent) > 0 {
		p.say("sent %s", describeChanges(news.Sent))
	}
	if len(news.Landed) > 0 {
		p.say("landed %s", describeChanges(news.Landed))
	}
	if len(news.Merged) > 0 {
		p.say("merged with your edits: %s", some(news.Merged, 5, itself))
	}
	if len(news.Held) == 0 {
		return
	}
	p.warn("held: %s", some(news.Held, 10, noted))
	if slices.ContainsFunc(news.Held, func(n ferry.Note) bool { return n.Kind == ferry.NoteConflict }) {
		p.warn("see it with `ferry diff %[1]s`, and settle it with `ferry apply --markers %[1]s` or --theirs", news.HeldAs)
	} else {
		p.warn("read it with `ferry diff %[1]s`, then let it in with `ferry apply %[1]s PATH`", news.HeldAs)
	}
}

func (p *printer) summarizeWatch(s *ferry.Session, watched ferry.Watched) {
	if r := watched.Landed; r != nil && r.State == ferry.Landed {
		p.say("the watch landed %s; `ferry undo %s` takes that back", describeChanges(r.Changes), r.ID)
	}
	if r := watched.Held; r != nil {
		p.warn("run %[1]s holds what could not land: %[2]s; see it with `ferry diff %[1]s`", r.ID, describeChanges(r.Changes))
	}
	if watched.Ended {
		p.say("%s has ended; `ferry wait %s` brings its commits and any edits that are left", cmp.Or(s.Name, s.ID), s.ID)
	}
}
