//go:build linux

package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// up starts the session "dev", which ends with the test.
func (w *world) up(flags ...string) outcome {
	w.Helper()
	w.Cleanup(func() { w.ferry("session", "down", "--all") })
	return w.ferry(append([]string{"session", "up", "dev"}, flags...)...)
}

func execArgs(script string, flags []string) []string {
	return slices.Concat([]string{"ferry", "session", "exec", "dev"}, flags, []string{"--", "sh", "-ec", script})
}

// exec runs a script in the session "dev".
func (w *world) exec(script string, flags ...string) outcome {
	w.Helper()
	return w.start(execArgs(script, flags)...).wait()
}

// session runs a verb on the session "dev".
func (w *world) session(verb string, flags ...string) outcome {
	w.Helper()
	return w.ferry(append([]string{"session", verb, "dev"}, flags...)...)
}

func (w *world) sessions() []ferry.Session {
	return decode[[]ferry.Session](w.ferry("session", "ls", "--json").exits(0))
}

func TestSessionKeepsItsSandbox(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("mkdir sub; echo old >file; echo x >sub/x")
		w.up("-e", "FROM_UP=up").exits(0).says("session dev is up")
		// The background process keeps the command's stdout, and writes to it once the command has ended.
		w.exec(`mkfifo /tmp/ask /tmp/answer
			while read -r line </tmp/ask; do echo late; echo "got $line" >/tmp/answer; done & echo first`).exits(0).prints("first\n")
		w.exec("echo one >/tmp/ask; cat /tmp/answer; exit 7").exits(7).prints("got one\n")
		w.exec("pwd; echo $FROM_UP $OWN", "--cwd", "sub", "-e", "OWN=own").exits(0).prints("/workspace/project/sub\nup own\n")
		w.exec("echo ${OWN-unset}; echo new >file").exits(0).prints("unset\n")
		w.has("file", "old\n")
		w.session("pull").exits(0).says("landed 1 change: M file")
		w.sh("echo home >>file")
		w.session("push").exits(0).says("pushed 1 change: M file")
		w.exec("cat file; echo two >/tmp/ask; cat /tmp/answer; echo left >unpulled").exits(0).prints("new\nhome\ngot two\n")

		w.untouched(func() { w.session("down").exits(0).says("holds 1 change: A unpulled") })
		w.session("down").exits(0).says("is not up")
		w.exec("true").exits(2).says("there is no session \"dev\"")
		w.ferry("apply").exits(0)
		w.has("unpulled", "left\n")
	}, short, inDocker, onVolume, inRootlessPodman)
}

func TestSessionCommandsRunSideBySide(t *testing.T) {
	w := locally(t, raced)
	w.up("--no-workspace", "--timeout", "1h").exits(0)
	const waits = "trap 'echo interrupted; exit 9' INT; echo ready; read -r line; echo $line; while :; do sleep 0.05 || :; done"
	waiting := w.start(execArgs(waits, nil)...)
	waiting.await("ready")
	w.exec("sleep 100", "--timeout", "50ms").exits(124).says("timeout")
	w.ferry("session", "exec", "dev", "--", "no-such-program").exits(127)
	w.exec("pwd", "--cwd", "missing").exits(2).says("missing", "--cwd")
	_, _ = io.WriteString(waiting.stdin, "still here\n")
	waiting.await("still here")
	w.check(waiting.cmd.Process.Signal(syscall.SIGINT))
	waiting.wait().exits(9).prints("interrupted\n")

	id := strings.TrimSpace(w.exec("mkfifo /tmp/go; echo before; cat /tmp/go; exit 4", "-d").exits(0).stdout)
	w.eventually("the first line", func() bool { return w.session("logs", id).exits(0).stdout == "before\n" })
	w.exec("echo after >/tmp/go").exits(0)
	w.session("logs", "-f", id).exits(4).prints("before\nafter\n")
	if got := decode[ferry.Exit](w.session("logs", id, "--json").exits(0)); got.Code == nil || *got.Code != 4 {
		t.Errorf("who looks at a command that has ended learns %+v", got)
	}
	w.session("logs", id).exits(0).prints("before\nafter\n")
	w.session("logs", "abcdef").exits(2).says("no output of a command abcdef")

	lasting := w.start(execArgs("trap 'echo ending; exit 3' TERM; echo ready; while :; do sleep 0.05 || :; done", nil)...)
	lasting.await("ready")
	w.session("down").exits(0)
	lasting.wait().exits(3).prints("ending\n")
}

func TestSessionUpReusesOrRefuses(t *testing.T) {
	w := locally(t)
	w.commit("echo x >file")
	w.Cleanup(func() { w.session("down") })
	flags := []string{"-e", "TOKEN=not-on-record", "--setup", "echo >>~/set-up"}
	var racing []*process
	for range 4 {
		racing = append(racing, w.start(slices.Concat([]string{"ferry", "session", "up", "dev", "--json"}, flags)...))
	}
	ids, started := map[string]bool{}, 0
	for _, p := range racing {
		var phases []ferry.Phase
		var line struct {
			Phase ferry.Phase
			ferry.Session
		}
		for text := range strings.Lines(p.wait().exits(0).stdout) {
			line.Phase = ""
			if w.check(json.Unmarshal([]byte(text), &line)); line.Phase != "" {
				phases = append(phases, line.Phase)
			}
		}
		if ids[line.ID] = true; !line.Reused {
			if started++; fmt.Sprint(slices.Compact(phases)) != "[preparing sending started ready]" {
				t.Errorf("phases: %v", phases)
			}
		}
	}
	if len(ids) != 1 || started != 1 || len(w.sessions()) != 1 {
		t.Errorf("four that raced started %d sessions: %v", started, ids)
	}
	w.exec("wc -l <~/set-up").exits(0).prints("1\n")
	w.session("up", append(flags, "--net", "example.com")...).exits(2).says("other settings (network)")
	w.session("up", "-e", "TOKEN=other", "--setup", flags[3]).exits(2).says("other settings (variables)")
	w.sh("mkdir ../other")
	w.in("../other").session("up", flags...).exits(2).says("other settings (checkout)")
	w.in("../other").exec("cat file").exits(0).prints("x\n")
	w.start("grep", "-rl", "not-on-record", w.stateDir).wait().prints("")
}

func TestSessionUpReusesForSettingsThatMeanTheSame(t *testing.T) {
	w := locally(t).needs(localNode, builtInSandbox)
	w.up().exits(0)
	for _, flags := range [][]string{{"--on", "local"}, {"--sandbox", "auto"}, {"--sandbox", "ns"}, {"--timeout", "0"}} {
		w.session("up", flags...).exits(0).says("up already")
	}
	w.session("up", "--on", "ssh://127.0.0.1:1").exits(2).says("other settings (node)")
	w.session("up", "--sandbox", "none").exits(2).says("other settings (sandbox)")
}

func TestSessionWhoseSetUpFailsIsNotUp(t *testing.T) {
	w := locally(t)
	w.up("--idle", "0").exits(2).says("--idle")
	w.up("--setup", "echo broken; exit 3").exits(82).says("broken", "the set-up failed with exit code 3")
	if sessions := w.sessions(); len(sessions) != 0 {
		t.Errorf("sessions: %v", sessions)
	}
	w.up().exits(0)
	w.ferry("gc").exits(0)
	w.exec("true").exits(0)
	w.session("down").exits(0)
	if w.ferry("gc").exits(0); w.sh("ls "+w.stateDir+"/sessions") != "" {
		t.Error("gc has kept the name of a session that is down")
	}
}

func TestPromise4AnIdleSessionExpiresAndKeepsItsWork(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	// The set-up does the work, so that the test never races with the expiry.
	w.up("--idle", "1ms", "--setup", "echo new >file")
	w.eventually("the expiry", func() bool { sessions := w.sessions(); return len(sessions) == 0 || sessions[0].Ended })
	w.exec("true").exits(2).says("there is no session")
	w.ferry("gc", "--max-age", "0s").exits(0)
	w.untouched(func() { w.up().exits(0) })
	runs := decode[[]ferry.Result](w.ferry("ls", "--json").exits(0))
	w.ferry("apply", runs[1].ID).exits(0)
	w.has("file", "new\n")
}

// decodeFailed is decode for a program that ends with code.
func decodeFailed[T any](o outcome, code int) T {
	o.Helper()
	o.exits(code)
	o.code = 0
	return decode[T](o)
}

func TestSessionVerbsSpeakJSON(t *testing.T) {
	w := locally(t)
	type failure struct{ Error *ferry.Error }
	for _, o := range []outcome{
		w.exec("true", "--json"), w.exec("true", "--nope", "--json"), w.session("up", "--timeout", "soon", "--json"),
	} {
		if got := decodeFailed[failure](o, 2); got.Error == nil || got.Error.Code != ferry.CodeUsage || got.Error.Hint == "" {
			t.Errorf("an error: %+v", got.Error)
		}
	}
	w.ferry("session", "exec", "dev", "--nope", "--", "echo", "--json").exits(2).prints("")
	w.up().exits(0)
	got := decodeFailed[struct {
		ferry.Exit
		Stdout, Stderr string
		Binary         []byte `json:"stderr_base64"`
	}](w.exec(`echo out; printf '\377' >&2; echo x >file; exit 3`, "--json"), 3)
	if *got.Code != 3 || got.Stdout != "out\n" || string(got.Binary) != "\xff" {
		t.Errorf("exec: %+v", got)
	}
	pulled := decode[ferry.Result](w.session("pull", "--json").exits(0))
	if pulled.State != ferry.Landed || pulled.Session != "dev" || len(pulled.Changes) != 1 {
		t.Errorf("pull: %+v", pulled)
	}
	w.sh("echo y >other")
	if pushed := decode[ferry.Pushed](w.session("push", "--json").exits(0)); len(pushed.Changes) != 1 {
		t.Errorf("push: %+v", pushed)
	}
	if down := decode[struct{ Run *ferry.Result }](w.session("down", "--json").exits(0)); down.Run.State != ferry.Unchanged {
		t.Errorf("down: %+v", down.Run)
	}
}

func TestSessionCopiesInAndOut(t *testing.T) {
	w := locally(t)
	w.commit("echo x >file")
	w.up().exits(0)
	p := w.start("ferry", "session", "cp", "-", "dev:new/folder/bytes")
	_, _ = io.WriteString(p.stdin, "\x00\xff\r\n")
	p.wait().exits(0)
	w.ferry("session", "cp", "dev:/workspace/project/new/folder/bytes", "-").exits(0).prints("\x00\xff\r\n")
	w.ferry("session", "cp", "-", "dev:fresh/").exits(2).says("names a folder")
	w.ferry("session", "cp", "dev:new", "-").exits(82).says("it is a folder")
	w.ferry("session", "cp", "dev:missing", ".").exits(2).says("does not exist")
	w.ferry("session", "cp", "file", "other").exits(2).says("NAME:PATH")
	if refused := w.ferry("session", "cp", "file", "dev:/usr/file").exits(82); w.offers(builtInSandbox) {
		refused.says("read-only")
	}

	w.sh("mkdir -p ../kit/dist ../kit/empty; cd ../kit; echo built >dist/a; echo 'echo ran' >tool; chmod +x tool; ln -s tool link; " +
		"echo KEY=hush >.env")
	w.ferry("session", "cp", "../kit", "dev:/tmp").exits(0).says("withheld ../kit/.env")
	w.ferry("session", "cp", "../kit/.env", "dev:~/named").exits(0)
	w.exec("cd /tmp/kit; ls -A | xargs; ./link; cat dist/a ~/named").exits(0).prints("dist empty link tool\nran\nbuilt\nKEY=hush\n")

	w.sh("mkdir ../outside ../back; ln -s ../outside ../back/dist; echo mine >../back/tool; chmod 600 ../back/tool")
	w.ferry("session", "cp", "dev:/tmp/kit/.", "../back").exits(82)
	w.lacks("../outside/a")
	w.sh("rm ../back/dist")
	w.exec("cd /tmp/kit; mkdir .git .vscode; echo x >.git/config; echo x >.envrc; echo x >.vscode/tasks.json").exits(0)
	w.ferry("session", "cp", "dev:/tmp/kit/.", "../back").exits(0).says("left out .envrc", "left out .git/")
	got := w.sh("cd ../back; find . ! -type d | sort | xargs; stat -c %a tool; cat link")
	if got != "./dist/a ./link ./tool\n600\necho ran\n" {
		t.Errorf("copied out:\n%s", got)
	}
}

func TestSessionDownCarriesOnPastANodeThatIsOff(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	w.up("--on", "far").exits(0)
	w.exec("echo work >file").exits(0)
	w.ferry("session", "up", "here", "--on", "local").exits(0)
	node.SetMode(sshbed.Refuse)
	node.Cut()
	w.ferry("session", "down", "dev", "here").exits(80).says("far cannot be reached", "session here is down")
	if sessions := w.sessions(); len(sessions) != 1 || sessions[0].Name != "dev" {
		t.Fatalf("sessions: %v", sessions)
	}
	node.SetMode(sshbed.Pass)
	w.session("down").exits(0).says("holds 1 change: M file")
}

func TestPromise4ACopyOutSparesSecretsAndLeavesNoWayOut(t *testing.T) {
	w := locally(t)
	w.commit("echo KEY=hush >.env; echo mine >../outside; echo x >file")
	w.up().exits(0)
	w.exec("echo KEY=made-up >.env; ln -s ../outside up; ln -s .git/config config; ln -s . self; ln -s self/../outside around; mkdir d; " +
		"ln -s ../file d/fine").
		exits(0)
	w.ferry("session", "cp", "dev:.", ".").exits(0).says("left out .env", "left out up", "left out config", "left out around")
	w.has(".env", "KEY=hush\n")
	if links := w.sh("find . -type l | sort | xargs"); links != "./d/fine ./self\n" {
		t.Errorf("links: %s", links)
	}
}

func TestSessionExecFlagsEndAtTheCommand(t *testing.T) {
	w := locally(t)
	w.up().exits(0)
	w.ferry("session", "exec", "-e", "A=1", "dev", "-e", "B=2", "sh", "-c", "echo $A$B $0", "--json").exits(0).prints("12 --json\n")
	w.ferry("session", "exec", "dev", "echo", "a", "--", "-b").exits(0).prints("a -- -b\n")
	w.ferry("session", "exec", "dev", "--nope", "true").exits(2).says("--nope")
	w.ferry("session", "exec", "--", "dev", "true").exits(2)
	w.session("exec").exits(2)
	if help := w.session("exec", "--help").exits(0); !strings.Contains(help.stdout, "--cwd") {
		t.Errorf("help: %s", help.stdout)
	}
}

func TestPromise5ACopyOutSparesHooksAndWhatTheUserWithholds(t *testing.T) {
	w := locally(t)
	w.commit("mkdir scripts private; echo hook >scripts/pre-push; echo mine >private/diary; echo 'private' >.gitignore; " +
		"git config core.hooksPath scripts")
	w.up("--withhold", "/private/", "--withhold", "*.sql").exits(0)
	w.sh("echo mine >later.sql")
	w.exec("mkdir private bare; echo theirs | tee scripts/pre-push private/diary later.sql bare/config >config; " +
		"echo 'ref: refs/heads/x' >bare/HEAD").
		exits(0)
	w.ferry("session", "cp", "dev:.", ".").
		exits(0).says("left out scripts/pre-push", "left out private/diary", "left out later.sql", "left out bare/config")
	w.ferry("session", "cp", "dev:private", ".").exits(0)
	if got := w.sh("cat scripts/pre-push private/diary later.sql config; ls bare"); got != "hook\nmine\nmine\ntheirs\nHEAD\n" {
		t.Errorf("at home:\n%s", got)
	}
}

func TestPromise4ACopyOutWritesThroughNoLinkToASecret(t *testing.T) {
	w := locally(t)
	w.commit("echo KEY=hush >.env; mkdir .husky logs; ln -s .env report; ln -s .husky out; ln -s logs latest")
	w.up().exits(0)
	w.exec("echo junk | tee /tmp/report >/tmp/pre-commit").exits(0)
	w.untouched(func() {
		w.ferry("session", "cp", "dev:/tmp/report", ".").exits(85).says("symlink", ".env")
		w.ferry("session", "cp", "dev:/tmp/pre-commit", "out").exits(85).says("symlink", ".husky/pre-commit")
	})
	w.ferry("session", "cp", "dev:/tmp/report", "latest").exits(0)
	w.has("logs/report", "junk\n")
}

// halfCopy starts a copy into the session, and returns once much of it has arrived.
func (w *world) halfCopy() *process {
	p := w.start("ferry", "session", "cp", "-", "dev:half")
	_, _ = p.stdin.Write(make([]byte, 8<<20)) // more than all buffers on the way hold
	return p
}

func TestACopyThatIsCutShortLeavesNothingInTheSession(t *testing.T) {
	w := locally(t)
	w.up().exits(0)
	p := w.halfCopy()
	w.session("pull").exits(0).says("nothing new")
	w.check(p.cmd.Process.Kill())
	p.wait()
	w.exec("ls -A").exits(0).prints("")
}

func TestACopyWhoseClientIsGoneKeepsNoSessionAwake(t *testing.T) {
	w := locally(t)
	// On a slow machine the session may expire before the copy, which only spares the test its point.
	w.up("--idle", "500ms")
	p := w.halfCopy()
	_ = p.cmd.Process.Signal(syscall.SIGINT)
	p.waitWithInputOpen()
	w.eventually("the expiry", func() bool { sessions := w.sessions(); return len(sessions) == 0 || sessions[0].Ended })
}

func TestASessionWhoseFolderHasMovedStillGivesUpItsFiles(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	w.up().exits(0)
	w.exec("echo work >file; mv ../project ../moved").exits(0)
	w.ferry("session", "cp", "dev:/workspace/moved/file", "-").exits(0).prints("work\n")
	o := w.session("pull").exits(0).says("left out: .")
	if strings.Contains(o.stderr, "run ") || strings.Contains(o.stderr, "nothing new") {
		t.Error(o.stderr)
	}
}
