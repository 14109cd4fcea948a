//go:build linux

package ferry_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/testbed"
)

// detached starts script, and returns its client and its id. The run ends with the test.
func detached(t *testing.T, script string, terminal *ferry.Terminal) (*ferry.Client, string) {
	t.Helper()
	client := &ferry.Client{Dir: t.TempDir()}
	options := ferry.Options{Command: []string{"sh", "-c", script}, Streams: ferry.Streams{Terminal: terminal}}
	options.Detach = true
	r, err := client.Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = client.Stop(context.Background(), r.ID) }) // it may have ended
	return client, r.ID
}

// untilDone returns a context that ends when done is called. The test fails if that takes for ever.
func untilDone(t *testing.T) (ctx context.Context, done func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	reached := false
	t.Cleanup(func() {
		cancel()
		if !reached {
			t.Error("what the test waited for never came")
		}
	})
	return ctx, func() {
		reached = true
		cancel()
	}
}

func awaitScreen(t *testing.T, client *ferry.Client, run string, want ...string) {
	t.Helper()
	ctx, done := untilDone(t)
	err := client.Screen(ctx, run, func(lines []string) {
		t.Logf("the screen shows %q", lines)
		if slices.Equal(lines, want) {
			done()
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAScreenIsWhatTheTerminalShows(t *testing.T) {
	t.Parallel()
	const script = `printf 'first\nsecond\n0123456789wrapped\033[1;1H\033[2K\033[1mAllow?\033[0m'; sleep 1000`
	client, id := detached(t, script, &ferry.Terminal{Size: ferry.Size{Rows: 5, Cols: 10}})
	awaitScreen(t, client, id, "Allow?", "second", "0123456789", "wrapped")
}

func TestTheScreenOfARunWithPipesGoesOnToItsEnd(t *testing.T) {
	t.Parallel()
	client, id := detached(t, `trap 'echo stopped; exit' TERM; echo ready; while sleep 0.05; do :; done 2>/dev/null`, nil)
	var last []string
	err := client.Screen(t.Context(), id, func(lines []string) {
		if last = lines; slices.Equal(lines, []string{"ready"}) {
			_, _ = client.Stop(t.Context(), id) // the lines below tell
		}
	})
	if want := []string{"ready", "stopped"}; err != nil || !slices.Equal(last, want) {
		t.Fatalf("the last screen is %q (%v), want %q", last, err, want)
	}
	awaitScreen(t, client, id, "ready", "stopped")
}

func TestASessionsScreenIsThatOfItsLatestCommand(t *testing.T) {
	t.Parallel()
	client := &ferry.Client{Dir: t.TempDir()}
	session, err := client.Open(t.Context(), "screen", ferry.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = session.Down(context.Background()) }() // it has no work
	for _, word := range []string{"server", "agent"} {
		options := ferry.ExecOptions{Command: []string{"sh", "-c", "echo " + word + "; exec sleep 1000"}, Detach: true}
		if _, err := session.Exec(t.Context(), options); err != nil {
			t.Fatal(err)
		}
		awaitScreen(t, client, session.ID, word)
	}
}

// onSilentNode makes a record like that of the run id, on a node whose ssh never gets an answer.
func onSilentNode(t *testing.T, id string) string {
	t.Helper()
	testbed.Program(t, "ssh")
	sshConfig := filepath.Join(t.TempDir(), "config")
	testbed.Write(t, "/", map[string]string{sshConfig: "ProxyCommand sh -c 'cat >/dev/null; true'\n"})
	home := &runs.Home{Dir: os.Getenv("FERRY_HOME")}
	model, err := home.Find(id, "")
	if err != nil {
		t.Fatal(err)
	}
	run := home.Adopt(model.Record)
	run.Node = config.Node{Name: "silent", SSH: "silent.invalid", SSHConfig: sshConfig}
	if err := home.Create(run); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(run.Path("")) })
	return run.ID
}

func TestASilentNodeHoldsUpNoOtherInAMonitor(t *testing.T) {
	t.Parallel()
	client, live := detached(t, "touch new; sleep 1000", nil)
	silent := onSilentNode(t, live)
	ctx, done := untilDone(t)
	stopped := false
	err := client.Monitor(ctx, 100*time.Millisecond, func(results []*ferry.Result) {
		byID := map[string]*ferry.Result{}
		for _, r := range results {
			byID[r.ID] = r
		}
		near, far := byID[live], byID[silent]
		switch {
		case far.ChangeCount != nil || far.Finished:
			t.Errorf("the silent node has said %+v", far)
		case near.State == ferry.Held && far.NodeError != nil && strings.Contains(far.NodeError.Message, "silent"):
			done()
		case !stopped && near.ChangeCount != nil && *near.ChangeCount == 1:
			stopped = true
			_, _ = client.Stop(ctx, live) // later updates tell
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}
