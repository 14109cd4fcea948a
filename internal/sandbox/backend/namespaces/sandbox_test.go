//go:build linux

package namespaces

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/sandbox"
)

func TestLoopbackIsReachedFromOutside(t *testing.T) {
	b := start(t, newConfig(t))
	for _, port := range []int{0, 80} {
		listener, err := b.Listen(port)
		must(t, err)
		port = listener.Addr().(*net.TCPAddr).Port
		p, output := b.begin(sandbox.Command{Args: []string{"bash", "-c", fmt.Sprintf("cat </dev/tcp/127.0.0.1/%d", port)}})
		conn, err := listener.Accept()
		must(t, err)
		_, err = io.WriteString(conn, "hello\n")
		must(t, err)
		must(t, conn.Close())
		readUntil(t, output, "hello\n")
		b.wait(p)

		conn, err = b.Dial(port)
		must(t, err)
		must(t, conn.Close())
		must(t, listener.Close())
		if _, err := b.Dial(port); err == nil {
			t.Errorf("port %d answers with nobody listening", port)
		}
	}
}

func TestPauseStopsWritersAndShellsDoNotNotice(t *testing.T) {
	config := newConfig(t)
	b := start(t, config)
	stdin, input := pipe(t)
	script := `(while :; do echo >>count; done) & set -m; sh -c 'echo ready; read line'; echo "ended with $?"`
	p, output := b.begin(sandbox.Command{Args: []string{"bash", "-c", script}, Stdin: stdin})
	readUntil(t, output, "ready\n")
	size := func() int {
		content, _ := os.ReadFile(config.Workspace + "/count")
		return len(content)
	}
	for range 20 {
		resume, err := b.Pause()
		must(t, err)
		before := size()
		if time.Sleep(2 * time.Millisecond); size() != before {
			t.Fatal("a file grew during a pause")
		}
		for resume(); size() == before; {
			time.Sleep(time.Millisecond)
		}
	}
	_, err := input.WriteString("go\n")
	must(t, err)
	b.wait(p)
	must(t, b.KillAll())
	if rest, _ := io.ReadAll(output); strings.TrimSpace(string(rest)) != "ended with 0" {
		t.Errorf("the shell said %q", rest)
	}
}

func TestKillEndsOneCommandAndKillAllTheRest(t *testing.T) {
	b := start(t, newConfig(t))
	const sleepers = `cat /proc/[0-9]*/comm | grep -c sleep || true`
	b.prints(sh(`setsid sleep 1000 >/dev/null 2>&1 & until grep -q sleep /proc/$!/comm; do :; done`), "")
	p, output := b.begin(sh("echo ready; exec sleep 1000"))
	readUntil(t, output, "ready\n")
	must(t, p.Kill())
	if code := b.wait(p); code != 137 {
		t.Errorf("exit %d after Kill", code)
	}
	b.prints(sh(sleepers), "1")
	must(t, b.KillAll())
	b.prints(sh(sleepers), "0")
}
