//go:build linux

package conformance

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/serve"
)

func TestServeAnswersEveryMethodAsItsSchemaSays(t *testing.T) {
	w := locally(t, raced)
	w.commit("echo old >file")
	u := w.serveRPC()
	wantSame(w, "the protocol", rpc[serve.Hello](u, "hello", arguments{}).Protocol, 1)
	wantSame(w, "the planned files", rpc[ferry.Plan](u, "plan", arguments{}).Files, 1)
	wantSame(w, "the nodes", len(rpc[serve.NodeList](u, "nodes", arguments{}).Nodes), 0)
	serveRuns(u)
	serveDetachedRuns(u)
	serveSessions(u)
	for method := range u.schema.Methods {
		if !slices.Contains(u.asked, method) {
			t.Errorf("%s was not tried", method)
		}
	}
}

func serveRuns(u *rpcUser) {
	w := u.world
	ran := rpc[serve.Ran](u, "run", arguments{
		"command": shell(`cat >file; echo "$A"; echo 0123456789 >&2; exit 3`), "stdin": []byte("new\n"), "max_output": 8,
		"options": arguments{"hold": true, "timeout": 600.5, "max_size": "1GiB", "env": arguments{"A": "a=b"}},
	})
	wantSame(w, "the output", ran.Output, serve.Output{
		Stdout: []byte("a=b\n"), Stderr: []byte("01\n[ferry cut 3 of 11 bytes here]\n56789\n"), Truncated: true,
	})
	run := arguments{"run": ran.Result.ID}
	wantSame(w, "the exit code", *rpc[ferry.Result](u, "show", run).ExitCode, 3)
	wantSame(w, "the log", string(rpc[serve.Logged](u, "logs", run).Output.Stdout), "a=b\n")
	wantSame(w, "the patch", string(rpc[serve.Content](u, "diff", run).Content), w.ferry("diff").stdout)
	wantSame(w, "the traffic", len(rpc[serve.ExchangeList](u, "traffic", run).Exchanges), 0)
	w.sh("echo mine >file")
	conflict := u.failure(u.ask("apply", run))
	wantSame(w, "the conflict", fmt.Sprint(conflict.Kind, " ", conflict.Result.Conflicts[0].Path), "conflict file")
	rpc[ferry.Result](u, "apply", arguments{"run": "last", "resolve": "overwrite"})
	w.has("file", "new\n")
	rpc[ferry.Result](u, "undo", run)
	w.has("file", "mine\n")
	wantSame(w, "what was dropped", rpc[ferry.Result](u, "drop", run).Changes, []ferry.Change{{Path: "file", Kind: ferry.Modified}})
	wantSame(w, "the runs", len(rpc[serve.RunList](u, "list", arguments{}).Runs), 0)

	attempts := rpc[serve.Attempted](u, "attempts", arguments{"count": 2, "command": shell("echo $FERRY_ATTEMPT")}).Attempts
	wantSame(w, "the attempts' output", string(attempts[0].Output.Stdout)+string(attempts[1].Output.Stdout), "1\n2\n")
}

func serveDetachedRuns(u *rpcUser) {
	w := u.world
	waits := shell("touch made; until test -e go; do sleep 0.02; done; cat go")
	run := rpc[serve.Ran](u, "run", arguments{"command": waits, "options": arguments{"detach": true}}).Result.ID
	wantSame(w, "the rules", rpc[ferry.Result](u, "allow", arguments{"run": run, "rules": []string{"a.test"}}).Allowed, []string{"a.test"})
	wantSame(w, "the rules", rpc[ferry.Result](u, "revoke", arguments{"run": run, "rules": []string{"a.test"}}).Revoked, []string{"a.test"})
	wantSame(w, "the ports", len(rpc[serve.PortList](u, "ports", arguments{"run": run}).Ports), 0)
	entered := serve.SessionRef{ID: rpc[ferry.Session](u, "session.enter", arguments{"run": run}).ID}
	attached := u.ask("attach", arguments{"run": run})
	// The run's end may cut this call off.
	u.ask("session.write", arguments{"session": entered, "path": "go", "stdin": []byte("gone")})
	wantSame(w, "the output", string(answer[serve.Ran](u, attached).Output.Stdout), "gone")
	w.has("made", "")

	run = rpc[serve.Ran](u, "run", arguments{"command": shell("sleep 600"), "options": arguments{"detach": true}}).Result.ID
	rpc[ferry.Result](u, "stop", arguments{"run": run})
	wantSame(w, "the exit code", *rpc[ferry.Result](u, "wait", arguments{"run": run}).ExitCode, 143)
}

func serveSessions(u *rpcUser) {
	w := u.world
	w.sh("mkdir -p ../lib ../data; echo lib >../lib/x; echo KEY=0123456789abcdef >../data/.env; echo plain >../data/y")
	dev := u.open(arguments{
		"sources": []serve.Source{{Path: "../lib", Name: "a/b"}}, "files": []serve.File{{Dest: "note", Content: []byte("note\n")}},
	})
	wantSame(w, "the name", rpc[ferry.Session](u, "session.find", arguments{"name": "dev"}).Name, "dev")
	cat := u.ask("session.exec", dev("command", shell("cat ../note ../a/b/x - | tee ../a/b/z"), "open_stdin", true, "stdin", []byte("1")))
	u.tell("write", arguments{"call": cat, "data": []byte("2")})
	wantSame(w, "the write", rpc[serve.Written](u, "write", arguments{"call": cat, "data": []byte("3"), "end": true}).Taken, true)
	wantSame(w, "the output", string(answer[serve.Executed](u, cat).Output.Stdout), "note\nlib\n123")
	wantSame(w, "a late write", rpc[serve.Written](u, "write", arguments{"call": cat, "data": []byte("4")}).Taken, false)
	rpc[ferry.Result](u, "session.pull", dev())
	w.has("../lib/z", "note\nlib\n123")

	job := rpc[serve.Executed](u, "session.exec", dev("command", shell("echo up; sleep 600"), "detach", true)).Exit.ID
	wantSame(w, "the last job", slices.ContainsFunc(rpc[serve.JobList](u, "session.jobs", dev()).Jobs, func(j ferry.Job) bool {
		return j.ID == job
	}), true)
	attached := u.ask("session.attach", dev("job", job, "stream", true))
	u.readUntil(func() bool { return u.stdoutOf(attached) == "up\n" })
	rpc[serve.Nothing](u, "session.kill", dev("job", job, "signal", "KILL"))
	wantSame(w, "the exit code", *answer[serve.Executed](u, attached).Exit.Code, 137)
	wantSame(w, "the log", string(rpc[serve.Executed](u, "session.logs", dev("job", job)).Output.Stdout), "up\n")

	skipped := rpc[serve.Copied](u, "session.copy_in", dev("source", "../data", "dest", "/tmp")).Skipped
	wantSame(w, "what was skipped", skipped, []ferry.Note{{Path: "../data/.env", Reason: "name .env", Kind: ferry.NoteWithheld}})
	rpc[serve.Copied](u, "session.copy_out", dev("source", "/tmp/data/y", "dest", "y"))
	wantSame(w, "the push", rpc[ferry.Pushed](u, "session.push", dev()).Changes, []ferry.Change{{Path: "y", Kind: ferry.Added}})
	wantSame(w, "the file", string(rpc[serve.Content](u, "session.read", dev("path", "y")).Content), "plain\n")

	port := u.ask("session.port", dev("port", 8080))
	hasAddress := func(e serve.Event) bool { return e.Address != "" }
	u.readUntil(func() bool { return slices.ContainsFunc(u.events[port], hasAddress) })
	conn, err := net.Dial("tcp", u.events[port][slices.IndexFunc(u.events[port], hasAddress)].Address)
	w.check(err)
	w.check(conn.Close())
	u.tell("cancel", arguments{"call": port})
	answer[serve.Nothing](u, port)

	rpc[serve.Nothing](u, "session.write", dev("path", "unpulled"))
	fork := rpc[serve.SessionList](u, "session.fork", dev("names", []string{"fork"})).Sessions[0]
	wantSame(w, "the sessions", len(rpc[serve.SessionList](u, "session.list", arguments{}).Sessions), 2)
	rpc[ferry.Result](u, "session.down", arguments{"session": serve.SessionRef{ID: fork.ID}, "discard": true})
	wantSame(w, "the discarded run", u.failure(u.ask("show", arguments{"run": fork.ID})).Kind, ferry.KindNoRun)
	wantSame(w, "the state", rpc[ferry.Result](u, "session.down", dev()).State, ferry.Held)
	wantSame(w, "a later command", u.failure(u.ask("session.exec", dev("command", shell("true")))).Kind, ferry.KindNoSession)
}

func TestServeHoldsBackOnlyTheCommandOfASlowReader(t *testing.T) {
	const window, size = 1 << 20, 3 << 20
	w := locally(t, raced)
	w.commit("")
	u := w.serveRPC()
	dev := u.open(arguments{})
	slow := u.ask("session.exec", dev("command", shell(fmt.Sprint("yes | head -c ", size)), "stream", true))
	u.readUntil(func() bool { return len(u.stdoutOf(slow)) > window-128<<10 })
	for range 3 {
		other := rpc[serve.Executed](u, "session.exec", dev("command", shell("echo hi")))
		wantSame(w, "another command's output", string(other.Output.Stdout), "hi\n")
	}
	if sent := len(u.stdoutOf(slow)); sent > window {
		t.Fatalf("%d bytes came with no acknowledgement", sent)
	}
	acknowledged := 0
	u.readUntil(func() bool {
		if sent := len(u.stdoutOf(slow)); sent > acknowledged {
			u.tell("ack", arguments{"call": slow, "stream": "stdout", "bytes": sent - acknowledged})
			acknowledged = sent
		}
		return u.isAnswered(slow)
	})
	wantSame(w, "that the output is whole", u.stdoutOf(slow) == strings.Repeat("y\n", size/2), true)

	stuck := u.ask("session.exec", dev("command", shell("yes"), "stream", true))
	u.readUntil(func() bool { return len(u.stdoutOf(stuck)) > window-128<<10 })
	u.tell("cancel", arguments{"call": stuck})
	failure := u.failure(stuck)
	wantSame(w, "the error", fmt.Sprint(failure.Kind, ": ", failure.Message), "interrupted: the call was cancelled")
}

// reportsSignals waits for each signal, since a shell may miss one that comes while it runs a trap.
const reportsSignals = `import os, signal
wanted = {signal.SIGINT, signal.SIGWINCH}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(*reversed(os.get_terminal_size()))
while True:
    print(*["int"] if signal.sigwait(wanted) == signal.SIGINT else reversed(os.get_terminal_size()))
`

func TestServeSteersACommand(t *testing.T) {
	w := locally(t)
	w.commit("")
	u := w.serveRPC()
	dev := u.open(arguments{})
	call := u.ask("session.exec", dev(
		"command", []string{"/usr/bin/python3", "-uc", reportsSignals},
		"stream", true, "terminal", serve.Size{Rows: 10, Cols: 20},
	))
	sees := func(text string, times int) {
		u.readUntil(func() bool { return strings.Count(u.stdoutOf(call), text) >= times })
	}
	sees("10 20", 1)
	u.tell("resize", arguments{"call": call, "rows": 30, "cols": 40})
	sees("30 40", 1)
	// At a keyboard, the second would kill.
	for count := 1; count <= 3; count++ {
		u.tell("signal", arguments{"call": call, "signal": "INT"})
		sees("int", count)
	}
	u.tell("signal", arguments{"call": call, "signal": "KILL"})
	wantSame(w, "the exit code", *answer[serve.Executed](u, call).Exit.Code, 137)

	call = u.ask("session.exec", dev("command", shell("echo up; sleep 600"), "stream", true))
	sees("up", 1)
	u.tell("leave", arguments{"call": call})
	wantSame(w, "the exit code of one that goes on", answer[serve.Executed](u, call).Exit.Code, nil)
	limited := rpc[serve.Executed](u, "session.exec", dev("command", shell("sleep 600"), "timeout", 0.05))
	wantSame(w, "that the time ran out", limited.Exit.TimedOut, true)
}

func TestServeLosesNothingWhenItsClientGoes(t *testing.T) {
	for name, leave := range map[string]func(*rpcUser){
		"its input ends": func(u *rpcUser) { u.check(u.stdin.Close()) },
		"SIGTERM":        func(u *rpcUser) { u.check(u.cmd.Process.Signal(syscall.SIGTERM)) },
		"both pipes break": func(u *rpcUser) {
			u.check(u.rawStdout.Close())
			u.check(u.stdin.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.commit("echo old >file")
			u := w.serveRPC()
			dev := u.open(arguments{})
			upload := u.ask("session.write", dev("path", "file", "open_stdin", true))
			rpc[serve.Written](u, "write", arguments{"call": upload, "data": make([]byte, 300<<10)})
			run := u.ask("run", arguments{"command": shell("echo work >made; echo up; sleep 600"), "stream": true})
			u.readUntil(func() bool { return u.stdoutOf(run) == "up\n" })
			leave(u)
			wantSame(w, "the exit code", u.waitWithInputOpen().code, 0)
			w.has("made", "work\n")
			wantSame(w, "the file that was being written", w.ferry("session", "cp", "dev:file", "-").stdout, "old\n")
		})
	}
}

func TestServeRefusesWhatItCannotDoAsAsked(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	u := w.serveRPC()
	dev := u.open(arguments{})
	running := func(options arguments) arguments { return arguments{"command": shell("touch ran"), "options": options} }
	for _, c := range []struct {
		method string
		params arguments
		kind   ferry.ErrorKind
		says   string
	}{
		{"drop", arguments{}, "usage", "run is missing"},
		{"drop", arguments{"run": ""}, "usage", "run is missing"},
		{"session.down", arguments{"session": arguments{"name": "dev"}}, "usage", "session.id is missing"},
		{"session.down", arguments{"session": arguments{"id": "last"}}, "no_session", "last"},
		{"run", arguments{"command": []string{}}, "usage", "command is missing or empty"},
		{"run", arguments{"command": "touch ran"}, "usage", "command"},
		{"run", arguments{"command": shell("touch ran"), "max_output": -1}, "usage", "max_output"},
		{"run", arguments{"command": shell("touch ran"), "dir": "missing"}, "not_found", "missing"},
		{"run", running(arguments{"whithhold": []string{"file"}}), "usage", `"whithhold"`},
		{"run", running(arguments{"withhold": "file"}), "usage", "options.withhold: it must be a list"},
		{"run", running(arguments{"withhold": []any{nil}}), "usage", "options.withhold"},
		{"run", running(arguments{"hold": "no"}), "usage", "options.hold: it must be true or false"},
		{"run", running(arguments{"memory": "much"}), "usage", "options.memory"},
		{"run", running(arguments{"idle": 5}), "usage", "no option idle"},
		{"run", running(arguments{"env": arguments{"A=B": "c"}}), "usage", "A=B"},
		{"run", running(arguments{"sources": []arguments{{"name": "a"}}}), "usage", "options.sources.path is missing"},
		{"run", running(arguments{"setup": "echo why; exit 1"}), "setup_failed", ""},
		{"undo", arguments{"run": "last", "resolve": "mine"}, "usage", "mine"},
		{"session.exec", dev("command", shell("true"), "timeout", -1), "usage", "duration"},
		{"session.exec", dev("command", shell("true"), "cwd", "missing"), "no_folder", "missing"},
		{"session.read", dev("path", "missing"), "not_found", "missing"},
		{"session.read", dev("path", "."), "is_folder", "folder"},
		{"session.read", dev("path", "file/x"), "not_folder", "file/x"},
		{"session.write", dev("path", "/tmp"), "is_folder", "/tmp"},
		{"session.write", dev("path", "/usr/x"), "permission", "/usr/x"},
	} {
		if got := u.failure(u.ask(c.method, c.params)); got.Kind != c.kind || !strings.Contains(got.Message, c.says) || got.Hint == "" {
			t.Errorf("%s %v: got %+v, want the kind %s and %q", c.method, c.params, got.Error, c.kind, c.says)
		}
	}
	w.lacks("ran")
	// Neither a broken line nor an empty one ends the server.
	_, err := fmt.Fprint(u.stdin, "\r\n{broken\r\n")
	w.check(err)
	line, err := u.stdout.ReadBytes('\n')
	w.check(err)
	wantSame(w, "the code", unmarshal[rpcMessage](w, line).Error.Code, -32700)
	rpc[serve.Hello](u, "hello", arguments{})
}
