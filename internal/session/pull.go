package session

import (
	"cmp"
	"context"
	"time"

	"github.com/ferry/ferry/internal/follow"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// Pull lands the session's edits, or with hold only fetches them. A nil hold leaves that to the session's settings.
// It returns the run that stands for the edits, which has no id if there are none, and is nil if they never arrived.
func (l Live) Pull(ctx context.Context, hold *bool) (pull *runs.Run, err error) {
	var landingErr error
	err = l.exchange(ctx, protocol.Pull, func(x exchange) error {
		x.editsRun.Wishes.Hold = *cmp.Or(hold, &x.editsRun.Wishes.Hold)
		if x.editsRun.State == runs.Held {
			if err := x.putOnRecord(ctx); err != nil {
				return err
			}
			landingErr = follow.Land(context.WithoutCancel(ctx), l.call, x.editsRun, x.edits)
			saveErr := x.editsRun.Save()
			landingErr = cmp.Or(landingErr, saveErr)
		}
		pull = x.editsRun
		next, err := x.record.Follow(ctx, x.edits)
		if err != nil {
			return err
		}
		if next == nil && pull.State != runs.Unchanged {
			if err := l.run.Save(); err != nil {
				return err
			}
		}
		return x.update(ctx, next, nil)
	})
	if pull == nil {
		return nil, err
	}
	pull.Timings["total"] = time.Since(pull.Started)
	if pull.State == runs.Unchanged {
		pull.ID = ""
	}
	return pull, cmp.Or(landingErr, err)
}

// putOnRecord stores a pull, in the place of the last one if that holds just the same.
func (x exchange) putOnRecord(ctx context.Context) error {
	repeated := x.record.Repeats(x.edits)
	if repeated != nil && cmp.Or(repeated.Session.PulledFrom, x.run.ID) != x.run.ID {
		repeated = nil // it is a pull of the session that this one is a fork of
	}
	if err := x.edits.Store(); err != nil {
		return err
	}
	enlist := x.call.Home.Enlist
	if !x.run.IsSession() {
		enlist = x.call.Home.EnlistAside // a verb that names no run goes on meaning the one that is out
	}
	if err := enlist(x.editsRun); err != nil {
		return err
	}
	if err := x.record.Note(x.edits); err != nil {
		return err
	}
	// Should this process die during the landing, the next exchange sees how far that came.
	if err := x.run.Save(); err != nil || repeated == nil {
		return err
	}
	if lock, err := repeated.Lock(ctx); err == nil {
		defer lock.Release()
		if repeated.State == runs.Held && repeated.CountLanded() == 0 {
			_ = repeated.Drop() // or else it stays held
		}
	}
	return nil
}
