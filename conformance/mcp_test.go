//go:build linux

package conformance

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

func wantSame[T any](w *world, what string, got, want T) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("%s (-want +got):\n%.4000s", what, diff)
	}
}

func TestMCPRunsDiffsAppliesAndUndoes(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo old >file")
		u := w.serveMCP()
		r := u.finish(u.call("run", arguments{
			"command": shell("cat >file; echo out; echo err >&2; echo more; exit 3"), "stdin": "new\n", "hold": true,
			"check": "grep -q new file",
		}))
		wantSame(w, "the answer", r, toolAnswer{
			ID: r.ID, Node: w.record(r.ID).Node, State: "held", ExitCode: new(3), CheckExitCode: new(0), Output: "out\nerr\nmore\n",
			Changes: []string{"modified file"},
		})
		w.has("file", "old\n")
		wantSame(w, "the log", u.call("logs", arguments{"run": r.ID}).Text, r.Output)
		wantSame(w, "the patch", u.call("diff", arguments{"run": r.ID}).Text, w.ferry("diff", r.ID).stdout)

		next := u.runs("cat file >copy; touch other", arguments{"from": r.ID, "hold": true})
		u.refuses("apply", arguments{"run": next.ID, "paths": []string{""}}, "is empty")
		u.call("apply", arguments{"run": next.ID, "paths": []string{"copy"}})
		w.has("copy", "new\n")
		w.lacks("other")
		u.call("drop", arguments{"run": next.ID})

		wantSame(w, "the state", u.call("apply", arguments{"run": r.ID}).State, "landed")
		w.has("file", "new\n")
		wantSame(w, "the state", u.call("undo", arguments{"run": r.ID}).State, "undone")
		w.has("file", "old\n")

		w.sh("echo mine >file")
		u.refuses("apply", arguments{"run": r.ID}, "nothing was written")
		u.call("apply", arguments{"run": r.ID, "markers": true})
		w.sh("grep -q '^<<<<<<<' file")
		wantSame(w, "the state", u.runs("touch landed", nil).State, "landed")
		w.has("landed", "")
	}, asUser, overSSH)
}

func TestMCPGoesOnFromARunWithTheServersSource(t *testing.T) {
	w := locally(t)
	w.commit("echo KEY=fake >fake")
	u := w.serveMCP("--stand-in", ".env=fake", "--ref", "HEAD")
	first := u.runs("echo made >made", arguments{"hold": true})
	wantSame(w, "the output", u.runs("cat .env made", arguments{"from": first.ID, "hold": true}).Output, "KEY=fake\nmade\n")
}

func TestMCPSession(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo old >file")
		u := w.serveMCP()
		dev := func(more ...any) arguments {
			args := arguments{"session": "dev"}
			for pair := range slices.Chunk(more, 2) {
				args[pair[0].(string)] = pair[1]
			}
			return args
		}
		u.refuses("session_exec", dev("command", shell("true")), `no session "dev"`)
		wantSame(w, "reuse", []bool{u.call("session_up", dev()).Reused, u.call("session_up", dev()).Reused}, []bool{false, true})
		waits := shell("until test -e go; do sleep 0.05; done; cat go; exit 4")
		job := u.call("session_exec", dev("command", waits, "background", true)).Job
		wantSame(w, "a job under way", u.call("session_logs", dev("job", job, "wait_seconds", 1)), toolAnswer{})

		w.sh("echo pushed >go")
		wantSame(w, "the push", u.call("session_push", dev()).Changes, []string{"added go"})
		wantSame(w, "a job that has ended", u.call("session_logs", dev("job", job, "wait_seconds", 120)),
			toolAnswer{ExitCode: new(4), Text: "pushed\n", NextOffset: 7, TotalBytes: 7})
		wantSame(w, "a command", u.call("session_exec", dev("command", shell("tee file"), "stdin", "new\n")),
			toolAnswer{ExitCode: new(0), Output: "new\n"})
		pull := u.call("session_pull", dev())
		w.has("file", "new\n")
		u.call("undo", arguments{"run": pull.ID})
		w.has("file", "old\n")

		// A server with the same settings takes over.
		u.call("session_exec", dev("command", shell("touch unpulled")))
		w.check(u.session.Close())
		u = w.serveMCP()
		wantSame(w, "the sessions", u.call("list", nil).Sessions, []string{"dev"})
		left := u.call("session_down", dev()).ID
		wantSame(w, "the run that a second down names", u.call("session_down", dev()).ID, left)
		u.refuses("session_down", arguments{"session": "never"}, `no session "never"`)
		u.call("apply", arguments{"run": left, "paths": []string{"unpulled"}})
		w.has("unpulled", "")
	}, asUser, overSSH)
}

func TestMCPListsAnExpiredSessionAsEnded(t *testing.T) {
	w := locally(t)
	w.commit("")
	u := w.serveMCP("--idle", "1s")
	u.call("session_up", arguments{"session": "dev"})
	w.eventually("it is listed as ended", func() bool {
		return slices.Equal(u.call("list", nil).Sessions, []string{"dev (ended; session_down fetches its work)"})
	})
	u.call("session_down", arguments{"session": "dev"})
	wantSame(w, "the sessions", u.call("list", nil).Sessions, []string{})
}

// Only one pipe for both of an attempt's outputs keeps their order.
func TestMCPAttempts(t *testing.T) {
	w := locally(t)
	w.commit("")
	u := w.serveMCP()
	attempts := u.call("attempts", arguments{
		"count": 3, "command": shell("[ /dev/stdout -ef /dev/stderr ]; echo $FERRY_ATTEMPT | tee answer"), "check": "grep -q 2 answer",
	}).Attempts
	var got []string
	for _, attempt := range attempts {
		attempt = u.finish(attempt)
		got = append(got, fmt.Sprint(attempt.State, " ", *attempt.CheckExitCode, " ", attempt.Output))
	}
	wantSame(w, "the attempts", got, []string{"held 1 1\n", "held 0 2\n", "held 1 3\n"})
	u.call("apply", arguments{"run": attempts[1].ID})
	w.has("answer", "2\n")
	u.refuses("attempts", arguments{"count": 17, "command": shell("true")}, "from 1 to 16")
}

func TestMCPAnswersWhileEveryNodeIsFull(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far", "max_runs = 1")
	u := w.serveMCP("--on", "far")
	attempts := u.call("attempts", arguments{"count": 2, "command": shell("exec sleep 1000"), "wait_seconds": 1}).Attempts
	first, second := attempts[0], attempts[1]
	if first.State != "running" || second.State != "failed" || second.ID != "" || !strings.Contains(second.Error, "every node is full") {
		t.Errorf("the attempts are %+v", attempts)
	}
	u.refuses("run", arguments{"command": shell("true"), "wait_seconds": 1}, "every node is full")
	u.call("stop", arguments{"run": attempts[0].ID})
}

func TestMCPLongRuns(t *testing.T) {
	w := locally(t)
	w.commit("")
	u := w.serveMCP()
	const script = "touch $0; echo started; exec sleep 1000"
	awaitStart := func(run string) {
		w.eventually("the command has started", func() bool { return w.ferry("logs", run).stdout == "started\n" })
	}
	r := u.call("run", arguments{"command": append(shell(script), "stopped"), "wait_seconds": 1})
	awaitStart(r.ID)
	again := u.call("wait", arguments{"run": r.ID, "wait_seconds": 1})
	wantSame(w, "the states", []string{r.State, again.State}, []string{"running", "running"})
	wantSame(w, "a stopped run", u.call("stop", arguments{"run": r.ID}).Changes, []string{"added stopped"})
	u.call("drop", arguments{"run": r.ID})

	// A call that the client gives up, by itself or by leaving, stops the command and loses no edit.
	for _, name := range []string{"cancelled", "left"} {
		ctx, cancel := context.WithCancel(t.Context())
		go u.try(ctx, "run", arguments{"command": append(shell(script), name), "wait_seconds": 1000})
		w.eventually("it is the last run", func() bool { return strings.Contains(w.ferry("show", "--json").stdout, `"`+name+`"`) })
		awaitStart("last")
		if cancel(); name == "left" {
			w.check(u.session.Close())
		}
		w.eventually("its edit lands",
			func() bool { return state.Exists(filepath.Join(w.dir, name)) && w.record("last").State == ferry.Landed })
	}
}

func TestMCPKeepsTunnelsBetweenCalls(t *testing.T) {
	w := locally(t)
	w.commit("")
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	w.check(err)
	defer func() { _ = listener.Close() }()
	w.check(listener.SetDeadline(time.Now().Add(patience)))
	tell := func(word string) {
		w.Helper()
		conn, err := listener.Accept()
		w.check(err)
		defer conn.Close()
		_, err = fmt.Fprintln(conn, word)
		w.check(err)
	}
	u := w.serveMCP("--forward", "5432:"+listener.Addr().String())
	command := []string{"bash", "-ec", "for connection in first second; do cat </dev/tcp/127.0.0.1/5432; done"}

	// The first connection is made during the call and outlasts it, and the second is made with no call under way.
	r := u.call("run", arguments{"command": command, "wait_seconds": 1})
	tell("one")
	tell("two")
	wantSame(w, "the output", u.finish(r).Output, "one\ntwo\n")

	u.call("session_up", arguments{"session": "dev"})
	defer u.call("session_down", arguments{"session": "dev"})
	u.call("session_exec", arguments{"session": "dev", "command": command, "background": true})
	tell("one")
}

func TestMCPCapsWhatItAnswers(t *testing.T) {
	w := locally(t)
	w.commit("")
	u := w.serveMCP("--max-output", "2KiB")
	const print = "seq -f 'línea €%g' 400"
	r := u.runs(print+" | tee big; for i in $(seq 40); do : >file-$i; done", arguments{"hold": true})
	if !r.Truncated || len(r.Output) > 2100 || !strings.HasPrefix(r.Output, "línea €1\n") || !strings.HasSuffix(r.Output, "línea €400\n") ||
		!strings.Contains(r.Output, "[ferry cut ") || strings.Contains(r.Output, "?") {
		t.Errorf("the output is cut badly: %+v", r)
	}
	wantSame(w, "the last change", r.Changes[len(r.Changes)-1], fmt.Sprintf("[ferry cut %d more of 41]", 42-len(r.Changes)))
	for tool, want := range map[string]string{"logs": w.sh(print), "diff": w.ferry("diff").stdout} {
		if page := u.call(tool, arguments{"run": r.ID}); len(page.Text) > 2048 || !page.Truncated || page.TotalBytes != int64(len(want)) {
			t.Errorf("the first page of %s is %+v", tool, page)
		}
		got := u.readAll(tool, arguments{"run": r.ID})
		wantSame(w, "the pages of "+tool, got, want)
	}
	wantSame(w, "a page past the end", u.call("logs", arguments{"run": r.ID, "offset": 1 << 40}).Text, "")
	u.refuses("logs", arguments{"run": r.ID, "offset": -1}, "negative")
}

func TestMCPWithTheTypeScriptClient(t *testing.T) {
	modules := filepath.Join(testbed.Tools(), "mcp", "node_modules")
	if !state.Exists(modules + "/@modelcontextprotocol/client") {
		testbed.Missing(t, "the TypeScript SDK of MCP")
	}
	t.Parallel()
	script, err := filepath.Abs("testdata/mcp-client.cjs")
	for _, sdk := range []string{"sdk", "client"} {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, backend{name: "own user", setUp: func(*world) {}})
			w.check(err)
			w.commit("echo old >file")
			w.with("NODE_PATH="+modules).start(testbed.Program(t, "node"), script, sdk).wait().exits(0).prints(`ferry offers 16 tools
progress: true
held 0 ["modified file"] old
+new
landed new
undone old
0 in a session
landed ["added made"]
unchanged
refused: true
`)
			w.has("made", "")
		})
	}
}
