//go:build linux

package ferry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ferry/ferry"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	session, err := ferry.Open(ctx, dir, "example", ferry.Options{})
	if err != nil {
		log.Fatal(err)
	}
	_ = session.WriteFile(ctx, "name", []byte("world"))
	exit, _ := session.Exec(ctx, ferry.ExecOptions{
		Command: []string{"sh", "-c", "echo hello $(cat name) | tee greeting"},
		Streams: ferry.Streams{Stdout: os.Stdout},
	})
	pulled, _ := session.Pull(ctx, ferry.PullOptions{})
	left, _ := session.Down(ctx)
	fmt.Println(*exit.Code, pulled.Changes, left.State)
	// Output:
	// hello world
	// 0 [{greeting added} {name added}] unchanged
}

func ExampleClient_Attempts() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	client := &ferry.Client{Dir: dir}
	results, err := client.Attempts(ctx, 3, ferry.Options{
		Command: []string{"sh", "-c", "echo $FERRY_ATTEMPT >answer"},
		Check:   "grep -q 2 answer",
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range results {
		if r.Error == nil && *r.CheckExitCode == 0 {
			landed, _ := client.Apply(ctx, r.ID, ferry.ApplyOptions{})
			fmt.Println("attempt", *r.Attempt, landed.State)
		}
	}
	// Output: attempt 2 landed
}

func open(t *testing.T) *ferry.Session {
	return openWith(t, &ferry.Client{Dir: t.TempDir()}, ferry.Options{})
}

func openWith(t *testing.T, client *ferry.Client, options ferry.Options) *ferry.Session {
	s, err := client.Open(t.Context(), t.Name(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = s.Down(context.Background()) })
	return s
}

// onWrite is a writer that calls a function.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestCancellingAnExecStopsOnlyThatCommand(t *testing.T) {
	s := open(t)
	ctx, cancel := context.WithCancel(t.Context())
	exit, err := s.Exec(ctx, ferry.ExecOptions{
		Command: []string{"sh", "-c", "echo >file; echo; sleep 100"},
		Streams: ferry.Streams{Stdout: onWrite(cancel)},
	})
	if !errors.Is(err, context.Canceled) || *exit.Code != 143 {
		t.Fatalf("%+v, %v", exit, err)
	}
	if content, err := s.ReadFile(t.Context(), "file"); string(content) != "\n" {
		t.Errorf("%q, %v", content, err)
	}
}

func TestASignalThatOvertakesItsCommandEndsIt(t *testing.T) {
	s := open(t)
	for range 10 {
		signals := make(chan os.Signal, 1)
		signals <- syscall.SIGTERM
		exit, err := s.Exec(t.Context(), ferry.ExecOptions{Command: []string{"sleep", "600"}, Streams: ferry.Streams{Signals: signals}})
		if err == nil && *exit.Code != 143 || err != nil && !strings.Contains(err.Error(), "interrupted") {
			t.Fatalf("%+v, %v", exit, err)
		}
	}
}

func TestAPushThatWaitsForAPullDoesNotTakeItBack(t *testing.T) {
	b := newBench(t, "echo 0 >count", ferry.Options{})
	for i := 1; i <= 5; i++ {
		b.there(fmt.Sprint("echo ", i, " >count"))
		var both sync.WaitGroup
		var pullErr, pushErr error
		both.Go(func() { _, pullErr = b.Pull(t.Context(), ferry.PullOptions{}) })
		both.Go(func() { _, pushErr = b.Push(t.Context()) })
		if both.Wait(); pullErr != nil || pushErr != nil || b.there("cat count") != fmt.Sprintln(i) {
			t.Fatalf("round %d: %v, %v, %s", i, pullErr, pushErr, b.there("cat count"))
		}
	}
}

func TestASessionsErrorsAreTyped(t *testing.T) {
	s, ctx := open(t), t.Context()
	if _, err := s.ReadFile(ctx, "missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a file that is missing: %v", err)
	}
	broken := errors.New("the source broke")
	if err := s.WriteFile(ctx, "file", []byte("whole")); err != nil {
		t.Fatal(err)
	}
	half := io.MultiReader(strings.NewReader(strings.Repeat("half", 1<<18)), iotest.ErrReader(broken))
	if err := s.Upload(ctx, "file", half); !errors.Is(err, broken) {
		t.Errorf("a reader that fails: %v", err)
	}
	first, err := s.Down(ctx)
	again, againErr := s.Down(ctx)
	if err != nil || againErr != nil || again.ID != first.ID || again.State != ferry.Held || fmt.Sprint(again.Changes) != "[{file added}]" {
		t.Fatalf("down twice: %+v, %v; %+v, %v", first, err, again, againErr)
	}
	var diff strings.Builder
	if err := new(ferry.Client).Diff(ctx, first.ID, &diff, ferry.DiffOptions{}); err != nil || !strings.Contains(diff.String(), "+whole") {
		t.Errorf("%v\n%.400s", err, &diff)
	}
	_, err = s.Push(ctx)
	if failure, ok := errors.AsType[*ferry.Error](err); !ok || failure.Code != ferry.CodeUsage || !errors.Is(err, ferry.ErrNoSession) {
		t.Errorf("a session that is down: %v", err)
	}
}

func TestASessionsMethodsAreSafeSideBySide(t *testing.T) {
	s, ctx := open(t), t.Context()
	const workers = 6
	var working sync.WaitGroup
	for i := range workers {
		working.Go(func() {
			err := errors.Join(s.WriteFile(ctx, fmt.Sprint("/tmp/", i), nil), os.WriteFile(fmt.Sprint(s.Dir, "/home-", i), nil, 0o644))
			_, execErr := s.Exec(ctx, ferry.ExecOptions{Command: []string{"cp", fmt.Sprint("/tmp/", i), fmt.Sprint("inside-", i)}})
			_, pushErr := s.Push(ctx)
			_, pullErr := s.Pull(ctx, ferry.PullOptions{})
			if err := errors.Join(err, execErr, pushErr, pullErr); err != nil {
				t.Error(err)
			}
		})
	}
	working.Wait()
	var inside strings.Builder
	_, err := s.Exec(ctx, ferry.ExecOptions{Command: []string{"ls"}, Streams: ferry.Streams{Stdout: &inside}})
	if home, _ := os.ReadDir(s.Dir); err != nil || len(home) != 2*workers || len(strings.Fields(inside.String())) != 2*workers {
		t.Errorf("%v\nat home: %v\ninside: %s", err, home, &inside)
	}
}

func TestATimeoutOfMinusOneLiftsTheConfigs(t *testing.T) {
	t.Setenv("FERRY_TIMEOUT", "1ms")
	options := ferry.Options{Command: []string{"sleep", "0.1"}, Timeout: -1}
	if r, err := ferry.Run(t.Context(), t.TempDir(), options); err != nil || r.TimedOut {
		t.Errorf("%+v, %v", r, err)
	}
	// The time until a deadline that has passed must not mean no limit.
	options.Timeout = -time.Second
	if r, _ := ferry.Run(t.Context(), t.TempDir(), options); r.Error == nil || r.Error.Code != ferry.CodeUsage {
		t.Errorf("%+v", r)
	}
}

func TestAnOpenThatIsCancelledSaysSoAndLeavesNoSession(t *testing.T) {
	for _, phase := range []ferry.Phase{ferry.Preparing, ferry.Sending, ferry.Started, ferry.Ended} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cause := errors.New("the caller has had enough")
		client := &ferry.Client{Dir: t.TempDir(), Notify: func(event ferry.Event) {
			if event.Phase == phase {
				cancel(cause)
			}
		}}
		_, err := client.Open(ctx, t.Name(), ferry.Options{})
		failure, _ := errors.AsType[*ferry.Error](err)
		if !errors.Is(err, context.Canceled) || !errors.Is(err, cause) || strings.Contains(failure.Hint, "doctor") {
			t.Errorf("%s: %#v", phase, err)
		}
		if s, err := client.Session(t.Context(), t.Name()); err == nil {
			t.Errorf("%s: the session is up", phase)
			_, _ = s.Down(t.Context())
		}
	}
}
