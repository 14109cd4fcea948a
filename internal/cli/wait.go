package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func (a *app) waitVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wait [RUN...]", Short: "Wait for runs, and end as `ferry run` would have", Args: cobra.ArbitraryArgs,
		Example: `  id=$(ferry run -d -- make test) && ferry wait $id
  ferry wait lint docs tests       # each lands as it ends; the exit code is that of the first named that failed
  id=$(ferry wait --any)           # the next of this checkout's runs to end; the others stay out`,
	}
	onlyFirst := cmd.Flags().Bool("any", false, "wait only for the first run to end, and print its id")
	e := a.ending(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := e.checkReport(); err != nil {
			return err
		}
		if *onlyFirst {
			return e.waitForAny(cmd.Context(), args)
		}
		if len(args) > 1 {
			return e.waitForAll(cmd.Context(), args)
		}
		r, err := a.client.Wait(cmd.Context(), runArg(args))
		if failure, ok := errors.AsType[*ferry.Error](err); ok && r == nil && failure.Kind == ferry.KindNoRun && len(args) == 1 {
			return e.waitForAll(cmd.Context(), args) // it may be the name of some attempts
		}
		return e.end(r, err, nil)
	}
	return cmd
}

// waitForAll ends with the exit code of the first run in refs that has not succeeded.
func (e *ending) waitForAll(ctx context.Context, refs []string) error {
	results, err := e.client.WaitEach(ctx, refs, func(r *ferry.Result) bool {
		e.announceEnd(r)
		e.summarize(r)
		if r.Error != nil {
			e.printer.failure(r.Error)
		}
		return true
	})
	if err != nil {
		return err
	}
	var trees []ferry.Tree
	for _, r := range slices.Backward(results) {
		trees = append(trees, r.Trees...)
		if code := exitCodeOf(r); code != 0 {
			e.exitCode = code
		}
	}
	e.writeReport(encodeJSON(results), trees...)
	return nil
}

// waitForAny passes over a run whose node cannot be reached, as long as another may still end.
func (e *ending) waitForAny(ctx context.Context, refs []string) error {
	var last *ferry.Result
	_, err := e.client.WaitEach(ctx, refs, func(r *ferry.Result) bool {
		last = r
		if r.State == ferry.Running && r.Error != nil {
			e.printer.failure(r.Error)
		}
		return r.State == ferry.Running
	})
	switch {
	case err != nil:
		return err
	case last.State == ferry.Running:
		e.writeReport(encodeJSON(last), last.Trees...)
		e.exitCode = exitCodeOf(last)
		return nil
	case last.Error != nil:
		err = last.Error
	}
	_, _ = fmt.Println(last.ID)
	e.announceEnd(last)
	return e.end(last, err, nil)
}

// announceEnd says which of several runs the next lines are about. Even -q does not hide that one has failed.
func (e *ending) announceEnd(r *ferry.Result) {
	switch {
	case r.State == ferry.Running:
	case r.ExitCode == nil:
		e.printer.say("%s has ended", called(r))
	case exitCodeOf(r) == 0:
		e.printer.say("%s has ended with exit code 0", called(r))
	default:
		e.printer.warn("%s has ended with exit code %d", called(r), *r.ExitCode)
	}
}

// exitCodeOf is what `ferry wait` would exit with for that run alone.
func exitCodeOf(r *ferry.Result) int {
	switch {
	case r.Error != nil:
		return int(r.Error.Code)
	case r.ExitCode != nil:
		return *r.ExitCode
	}
	return 0
}
