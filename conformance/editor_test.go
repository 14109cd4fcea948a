//go:build linux

package conformance

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// editor returns the world as an editor has it: in another folder, with a bare PATH
// and none of ferry's variables. Its ssh, scp and sftp take the block of `ferry ssh-config`.
func (w *world) editor() *world {
	w.Helper()
	testbed.Program(w, "ssh")
	block := w.ferry("ssh-config").exits(0).stdout
	editor := *w
	if w.uid != 0 {
		// ssh refuses a user who has no account, so only ferry runs as that one.
		become := fmt.Sprintf("ProxyCommand %s --reuid=%d --regid=%[2]d --clear-groups ", testbed.Program(w, "setpriv"), w.uid)
		block = strings.Replace(block, "ProxyCommand ", become, 1)
		editor.uid = 0
	}
	editor.dir = w.base + "/editor"
	files := map[string]string{"config": block + "ForwardAgent yes\nSendEnv *\nBatchMode yes\n"}
	for _, name := range []string{"ssh", "scp", "sftp"} {
		files["bin/"+name] = fmt.Sprintf("#!/bin/sh\nexec %s -F %s/config \"$@\"\n", testbed.Program(w, name), editor.dir)
	}
	testbed.Write(w, editor.dir, files)
	editor.env = []string{"HOME=" + w.home, "PATH=/usr/bin:/bin", "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	editor.sh("chmod 755 bin/*")
	return editor.withPath(editor.dir + "/bin")
}

func (w *world) ssh(args ...string) outcome {
	w.Helper()
	return w.start(append([]string{"ssh"}, args...)...).wait()
}

// shoutThrough is shout through a SOCKS proxy on home's loopback.
func shoutThrough(proxy, host string, port uint16, text string) (string, error) {
	conn, err := net.Dial("tcp", "127.0.0.1:"+proxy)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_, _ = conn.Write([]byte{5, 1, 0})
	if _, err := io.ReadFull(conn, make([]byte, 2)); err != nil {
		return "", err
	}
	_, _ = conn.Write(slices.Concat([]byte{5, 1, 0, 3, byte(len(host))}, []byte(host), []byte{byte(port >> 8), byte(port)}))
	if _, err := io.ReadFull(conn, make([]byte, 10)); err != nil {
		return "", err
	}
	_, _ = io.WriteString(conn, text)
	_ = conn.(*net.TCPConn).CloseWrite()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func TestOpenSSHWorksAgainstARun(t *testing.T) {
	everywhere(t, func(w *world) {
		if w.engine != nil {
			w.useImage(enginebed.Busybox)
		}
		w.commit("echo old >file")
		w.addWeb()
		run := w.pause("true", "--name", "Fix")
		e := w.editor()

		said := e.ssh("Fix.ferry", `test "$PWD" = "$HOME" && cat /workspace/project/file; echo complaint >&2; exit 7`).
			exits(7).prints("old\n")
		wantSame(w, "what ssh printed on stderr", said.stderr, "complaint\n")
		e.sh("ssh fix.ferry yes | head -n 1")

		// More than any window holds, of every byte.
		noise := make([]byte, 5<<20)
		_, _ = rand.Read(noise)
		testbed.Write(w, e.dir, map[string]string{"noise": string(noise), "tree/sub/a b": "text\n"})
		e.sh(`ssh fix.ferry cat <noise | cmp - noise
			scp -r noise tree fix.ferry:
			printf '%s\n' 'get noise back' 'rename tree/sub moved' 'ln -s "a b" moved/link' 'chmod 750 moved' \
				'put tree/sub/* /workspace/project/' | sftp -b - fix.ferry
			cmp noise back`)
		e.ssh("fix.ferry", "readlink moved/link; cat moved/link; stat -c %a moved").exits(0).prints("a b\ntext\n750\n")
		e.start("scp", "fix.ferry:"+e.dir+"/noise", "outside").wait().exits(1).says("No such file")

		local, dynamic := w.sparePort(), w.sparePort()
		forwards := e.start("ssh", "-T", "-L", local+":localhost:3000", "-D", dynamic, "fix.ferry", "sh")
		_, _ = io.WriteString(forwards.stdin, "cd /workspace/project; ./web serve 3000; ./web serve 3001\n")
		forwards.await("listening")
		answer, _ := shout(local, "local")
		wantSame(w, "the answer through -L", answer, "LOCAL")
		forwards.await("listening")
		answer, _ = shoutThrough(dynamic, "elsewhere.test", 3001, "astray")
		wantSame(w, "the answer from another host", answer, "")
		answer, _ = shoutThrough(dynamic, "127.0.0.1", 3001, "dynamic")
		wantSame(w, "the answer through -D", answer, "DYNAMIC")
		forwards.wait().exits(0).says(`forwards only to the sandbox's own localhost, and not to "elsewhere.test"`)

		e.ssh("-R", "3002:localhost:"+local, "-o", "ExitOnForwardFailure=yes", "fix.ferry", "echo ran").
			exits(255).prints("").says("remote port forwarding failed")
		withAgent := e.with("TOKEN=made-up", "LC_PAPER=C").
			start("ssh-agent", "ssh", "-A", "fix.ferry", "echo ${SSH_AUTH_SOCK-no agent} ${TOKEN-no token} $LC_PAPER")
		withAgent.wait().exits(0).prints("no agent no token C\n")

		open := e.start("ssh", "fix.ferry", "echo open; cat")
		open.await("open")
		run.wait().exits(0)
		w.has("a b", "text\n")
		open.waitWithInputOpen().exits(255).says("has ended")
		e.ssh("fix.ferry", "true").exits(255).says("has ended, and its sandbox with it")
	}, inDocker)
}

func TestSFTPNeedsNothingInTheImage(t *testing.T) {
	on(t, func(w *world) {
		w.useImage(enginebed.Scratch)
		w.commit("echo text >file")
		w.up().exits(0)
		e := w.editor()
		e.sh("scp dev.ferry:/workspace/project/file .")
		e.has("file", "text\n")
		e.ssh("dev.ferry", "true").exits(127).says("the sandbox's shell cannot be started")
	}, inDocker)
}

func TestSSHGetsInWhenTheWorkingFolderIsGone(t *testing.T) {
	w := locally(t)
	w.commit("mkdir sub; echo text >sub/file")
	w.in("sub").up().exits(0)
	w.exec("rm -r ../sub").exits(0)
	w.editor().ssh("dev.ferry", "echo in").exits(0).prints("in\n")
}

func TestSSHGivesAShellATerminal(t *testing.T) {
	w := locally(t)
	w.up("--timeout", "1ms").exits(0) // it is for commands of ferry's own verbs
	s := w.editor().onScreen("sh", "-c", `stty intr ^G; ssh dev.ferry; echo "code $?"`)
	s.types(`echo "in $PWD on $TERM $(stty size)"` + "\n")
	s.shows("in /workspace/project on xterm 30 100\r\n")
	w.check(pty.Setsize(s.master, &pty.Winsize{Rows: 50, Cols: 132}))
	s.types(`until [ "$(stty size)" != '30 100' ]; do sleep 0.05; done; echo "now $(stty size)"` + "\n")
	s.shows("now 50 132")
	s.types(`sh -c 'echo "asleep $?"; exec sleep 600'` + "\n")
	s.shows("asleep 0")
	s.types("\a") // the user's own key for an interrupt
	s.shows("^G")
	s.types(`echo "woken $?"; sleep 600 & seq 5000; exit 5` + "\n")
	s.shows("woken 130")
	s.shows("4999\r\n5000\r\n")
	s.shows("code 5")
}

func TestAnSSHClientThatVanishesHangsUpAndLeavesServers(t *testing.T) {
	w := locally(t)
	w.up().exits(0)
	e := w.editor()
	const waiter = `sh -c 'trap "echo >/tmp/hup-$0; exit" HUP; echo ready; while :; do sleep 1; done' `
	w.exec("mkfifo /tmp/ask /tmp/answer").exits(0)
	piped := e.start("ssh", "dev.ferry", `sh -c 'cat /tmp/ask >/tmp/answer' </dev/null >/dev/null 2>&1 & `+waiter+"pipes; true")
	piped.await("ready")
	onTerminal := e.start("ssh", "-tt", "dev.ferry", waiter+"pty; true")
	onTerminal.await("ready\r")
	for _, client := range []*process{piped, onTerminal} {
		w.check(client.cmd.Process.Kill())
		client.wait()
	}
	w.exec(`until [ -e /tmp/hup-pipes ] && [ -e /tmp/hup-pty ]; do sleep 0.05; done
		while grep -qs 'ssh-[h]elper' /proc/[0-9]*/cmdline; do sleep 0.05; done
		echo alive >/tmp/ask & cat /tmp/answer`).exits(0).prints("alive\n")
}

func TestSSHSharesAConnectionAndOutlivesACutLink(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	w.up("--on", "far").exits(0)
	e := w.editor()
	socket := e.dir + "/master"
	master := e.start("ssh", "-M", "-S", socket, "-o", "ServerAliveInterval=1", "dev.ferry", "echo up; cat")
	master.await("up")
	node.Cut()
	var commands []*process
	for i := range 12 {
		commands = append(commands, e.start("ssh", "-S", socket, "-o", "ProxyCommand=false", "dev.ferry", fmt.Sprintf("echo %d; cat", i)))
	}
	for i, command := range commands {
		command.await(strconv.Itoa(i))
	}
	for _, command := range commands {
		command.wait().exits(0)
	}
	_, _ = io.WriteString(master.stdin, "still there\n")
	master.wait().exits(0).prints("still there\n")
}

func TestTheSSHConfigHoldsAnyPathAndAnyName(t *testing.T) {
	w := locally(t)
	odd := w.home + `/a b%h 'c" \d $e`
	w.check(os.Mkdir(odd, 0o777))
	w.check(os.Chmod(odd, 0o777))
	w.check(os.Symlink(filepath.Join(binDir, "ferry"), odd+"/ferry"))
	w = w.withPath(odd).with("FERRY_HOME=" + odd + "/state")
	w.up().exits(0)
	e := w.editor()
	w.sh("mkdir -p ~/.config") // or fish makes it, for root alone
	for _, shell := range []string{"sh", "bash", "fish", "tcsh"} {
		e.with("SHELL="+testbed.Program(w, shell)).ssh("dev.ferry", "echo in").exits(0).prints("in\n")
	}
	w.check(os.RemoveAll(odd + "/state/ssh"))
	wantSame(w, "what ssh says of a new host key", e.ssh("dev.ferry", "true").exits(0).stderr, "")

	e.ssh("-o", "ControlPath="+e.dir+"/master", "-o", "ControlMaster=auto", "-o", "ControlPersist=1", "no*such.ferry").
		exits(255).says(`there is no run "no*such"`)
	e.ssh(".ferry").exits(255).says("names no run")

	// Neither the letter case nor the folder reaches ferry, so they must not choose.
	other := w.pause("echo other >~/who", "--name", "DEV")
	e.ssh("DEV.ferry", "true").exits(255).says(`"dev" could be run`, "use the id")
	e.ssh(w.record("DEV").ID[:8]+".ferry", "cat who").exits(0).prints("other\n")
	inCheckout := *e
	inCheckout.dir = w.dir
	inCheckout.ssh("last.ferry", "cat who").exits(0).prints("other\n")
	other.wait().exits(0)
	e.ssh("DEV.ferry", "echo in").exits(0).prints("in\n")
}

func TestSSHRefusesARunOfTheLastRelease(t *testing.T) {
	w := locally(t)
	upgrade := w.installRelease()
	w.up().exits(0)
	upgrade()
	w.editor().ssh("dev.ferry", "true").exits(255).says("was started by an earlier ferry")
	w.exec("true").exits(0)
}
