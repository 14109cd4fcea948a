//go:build linux

package conformance

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/serve"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// children lists the processes that the server has started, and that are still there.
func (u *rpcUser) children() (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", u.cmd.Process.Pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list) // a thread may have ended
		for field := range strings.FieldsSeq(string(text)) {
			pid, err := strconv.Atoi(field)
			u.check(err)
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestCommandsShareOneConnectionAndOutliveIt(t *testing.T) {
	on(t, func(w *world) {
		w.commit("")
		w.ferry("session", "up", "dev").exits(0)
		u := w.serveRPC()
		dev := refTo(rpc[*ferry.Session](u, "session.find", arguments{"name": "dev"}))
		var calls []int
		for range 3 {
			calls = append(calls, u.ask("session.exec", dev("command", shell("echo up; cat"), "open_stdin", true, "stream", true)))
		}
		u.readUntil(func() bool { return !slices.ContainsFunc(calls, func(call int) bool { return u.stdoutOf(call) == "" }) })
		w.eventually("one process carries all three", func() bool { return len(u.children()) == 1 })

		w.check(syscall.Kill(u.children()[0], syscall.SIGKILL))
		for _, call := range calls {
			u.tell("write", arguments{"call": call, "data": fmt.Append(nil, call), "end": true})
		}
		for _, call := range calls {
			wantSame(w, "the exit code", *answer[serve.Executed](u, call).Exit.Code, 0)
			wantSame(w, "the output", u.stdoutOf(call), fmt.Sprint("up\n", call))
		}
		rpc[ferry.Result](u, "session.down", dev())
		wantSame(w, "a later read", u.failure(u.ask("session.read", dev("path", "file"))).Kind, ferry.KindNoSession)
	}, asUser, overSSH, onVolume, inPod)
}

func TestEachReadSeesTheFileAsItIsThen(t *testing.T) {
	on(t, func(w *world) {
		w.commit("mkdir sub; echo 1 >sub/file")
		u := w.in("sub").serveRPC()
		dev := u.open(arguments{})
		for _, c := range []struct {
			change, path string
			want         []byte
		}{
			{"true", "file", []byte("1\n")},
			{"echo 2 >file", "file", []byte("2\n")},
			{": >file", "file", []byte{}},
			{"cd ..; mv sub old; mkdir sub; echo 3 >sub/file", "file", []byte("3\n")},
			{"echo 4 >~/own; ln -s ~/own link", "link", []byte("4\n")},
			{"true", "~/own", []byte("4\n")},
			{fmt.Sprint("head -c ", protocol.MaxSmallFile, " /dev/zero >file"), "file", make([]byte, protocol.MaxSmallFile)},
			{"head -c 1 /dev/zero >>file", "file", make([]byte, protocol.MaxSmallFile+1)},
			// This also ends the reader.
			{"echo 5 >file; kill -9 -1; true", "file", []byte("5\n")},
		} {
			rpc[serve.Executed](u, "session.exec", dev("command", shell(c.change)))
			if got := rpc[serve.Content](u, "session.read", dev("path", c.path)).Content; !bytes.Equal(got, c.want) {
				w.Errorf("after %q: got %d bytes, %.20q, want %.20q", c.change, len(got), got, c.want)
			}
		}
		rpc[serve.Executed](u, "session.exec", dev("command", shell("chmod 0 file; mkfifo pipe")))
		wantSame(w, "an unreadable file", u.failure(u.ask("session.read", dev("path", "file"))).Kind, ferry.KindPermission)
		wantSame(w, "a pipe", u.failure(u.ask("session.read", dev("path", "pipe"))).Kind, ferry.KindTransfer)
	}, asUser, inDocker, raced)
}

func TestReadsSideBySideLeaveFewProcesses(t *testing.T) {
	w := locally(t)
	w.commit("echo 1 >file")
	u := w.serveRPC()
	dev := u.open(arguments{})
	for range 4 {
		var calls []int
		for range 8 {
			calls = append(calls, u.ask("session.read", dev("path", "file")))
		}
		for _, call := range calls {
			wantSame(w, "the file", string(answer[serve.Content](u, call).Content), "1\n")
		}
	}
	listed := rpc[serve.Executed](u, "session.exec", dev("command", shell("cat /proc/[0-9]*/cmdline"))).Output.Stdout
	if count := bytes.Count(listed, []byte("\x00"+protocol.ReadVerb+"\x00-\x00")); count > 8 {
		t.Errorf("%d readers are left", count)
	}
}

func TestAReadFailsOnceItsNodeIsGone(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	u := w.serveRPC()
	read := u.open(arguments{})("path", "file")
	rpc[serve.Content](u, "session.read", read)
	node.SetMode(sshbed.Refuse)
	node.Cut()
	wantSame(w, "the error", u.failure(u.ask("session.read", read)).Kind, ferry.KindNoNode)
	node.SetMode(sshbed.Pass)
	wantSame(w, "the file", string(rpc[serve.Content](u, "session.read", read).Content), "old\n")
}
