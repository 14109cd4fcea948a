//go:build linux

package ferry_test

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
)

func TestPromise4ARunKeepsWhatWasNotPulledFromIt(t *testing.T) {
	b := &bench{t: t, dir: t.TempDir()}
	b.here("echo old >file; echo old >other")
	ctx, client := t.Context(), &ferry.Client{Dir: b.dir}
	const script = "until test -e /tmp/told; do sleep 0.02; done; echo second >>file; cat other >seen"
	started, err := client.Run(ctx, ferry.Options{Command: []string{"sh", "-ec", script}, Detach: true})
	if err != nil {
		t.Fatal(err)
	}
	if b.Session, err = client.Enter(ctx, ""); err != nil {
		t.Fatal(err)
	}
	b.there("echo first >file")
	if pull, err := b.Pull(ctx, ferry.PullOptions{}); err != nil || b.here("cat file") != "first\n" {
		t.Fatalf("the pull: %+v, %v", pull, err)
	}
	b.here("echo home >other")
	if _, err := b.Push(ctx); err != nil {
		t.Fatal(err)
	}
	_, _ = b.Exec(ctx, ferry.ExecOptions{Command: []string{"touch", "/tmp/told"}}) // the end of the run may cut it off
	ended, err := client.Wait(ctx, "")
	if err != nil || ended.ID != started.ID || fmt.Sprint(ended.Changes) != "[{file modified} {seen added}]" {
		t.Fatalf("the run: %+v, %v", ended, err)
	}
	if got := b.here("cat file other seen"); got != "first\nsecond\nhome\nhome\n" {
		t.Errorf("the files have %q", got)
	}
	if _, err := b.Jobs(ctx); !errors.Is(err, ferry.ErrNoSession) {
		t.Errorf("the run has ended, and the error is %v", err)
	}
}

func TestASignalOnlyDetachesFromASession(t *testing.T) {
	b := newBench(t, "true", ferry.Options{})
	signals := make(chan os.Signal, 1)
	signals <- syscall.SIGINT
	if r, err := b.client.Attach(t.Context(), b.ID, ferry.Streams{Signals: signals}); err != nil || r.State != ferry.Running {
		t.Fatalf("%+v, %v", r, err)
	}
	b.there("true")
}
