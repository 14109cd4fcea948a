package call

import (
	"context"
	"errors"
	"os"
	"testing"
)

func TestOnlyASignalOrALeaveInterrupts(t *testing.T) {
	for name, row := range map[string]struct {
		act        func(signals chan os.Signal, leave chan struct{})
		interrupts bool
	}{
		"a signal":       {func(signals chan os.Signal, _ chan struct{}) { signals <- os.Interrupt }, true},
		"a leave":        {func(_ chan os.Signal, leave chan struct{}) { close(leave) }, true},
		"closed signals": {func(signals chan os.Signal, _ chan struct{}) { close(signals) }, false},
	} {
		signals, leave := make(chan os.Signal), make(chan struct{})
		ctx, stop := Streams{Signals: signals, Leave: leave}.UntilSignal(t.Context())
		row.act(signals, leave)
		if row.interrupts {
			<-ctx.Done()
		}
		_ = stop()
		if got := errors.Is(context.Cause(ctx), ErrInterrupted); got != row.interrupts {
			t.Errorf("after %s the cause is %v", name, context.Cause(ctx))
		}
	}
}

func TestASignalThatComesAsTheWorkEndsIsNotLost(t *testing.T) {
	for range 1000 {
		signals := make(chan os.Signal, 1)
		signals <- os.Interrupt
		_, stop := Streams{Signals: signals}.UntilSignal(t.Context())
		if err := stop(); errors.Is(err, ErrInterrupted) == (len(signals) == 1) {
			t.Fatalf("stop returned %v, and %d signals are left", err, len(signals))
		}
	}
}
