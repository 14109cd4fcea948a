//go:build linux

package conformance

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

var (
	cutCount = flag.Int("cuts", 20, "how many points of a trip to cut the link at")
	cutSeed  = flag.Uint64("cut-seed", 1, "the seed that chooses those points")
)

func TestPromise4ALinkCutAnywhereRunsTheCommandOnceOrNotAtAll(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	random := rand.New(rand.NewPCG(*cutSeed, 0))
	// The text is short, so that logging in and the small messages get their share of cuts.
	text := func() (made string) {
		for range 200 {
			made += fmt.Sprintf("%x\n", random.Uint64())
		}
		return made
	}
	starts := func(trip int) (count int) {
		for _, path := range w.globOnNode(fmt.Sprint(everyWorkspace, "/home/started-", trip)) {
			marks, _ := os.ReadFile(path)
			count += len(marks)
		}
		return count
	}
	completed := 0
	trip := func(number int, cutAt int64) {
		sent, input := text(), text()
		testbed.Write(w, w.dir, map[string]string{"file": sent})
		before := fingerprint(w.dir)
		w.hangUp()
		node.CutAfter(cutAt)
		p := w.start(runArgs(fmt.Sprintf("echo >>~/started-%d; tee -a file; echo aside >&2; exit 7", number), []string{"-q"})...)
		_, _ = io.WriteString(p.stdin, input)
		o := p.wait()
		if node.CutAfter(-1); o.code == 7 {
			completed++
			if o.prints(input).has("file", sent+input); starts(number) != 1 || strings.Count(o.stderr, "aside\n") != 1 {
				t.Errorf("cut at %d: the command started %d times, and stderr is %q", cutAt, starts(number), o.stderr)
			}
		} else if o.code != 80 && o.code != 82 || starts(number) != 0 || o.stdout != "" || !cmp.Equal(before, fingerprint(w.dir)) {
			t.Errorf("cut at %d: exit code %d after %d starts: %s", cutAt, o.code, starts(number), o.stderr)
		}
	}
	trip(0, -1)
	before := node.Carried()
	trip(1, -1)
	length, connections := node.Carried()-before, node.Accepted()
	for i := range *cutCount {
		trip(2+i, random.Int64N(length))
	}
	again := node.Accepted() - connections - *cutCount
	t.Logf("of %d trips of %d bytes, %d completed; ferry connected again %d times", *cutCount, length, completed-2, again)
	if again < *cutCount/2 {
		t.Error("most cuts missed")
	}
}

func TestAColdTripIsCutInItsUploadAndInItsHistory(t *testing.T) {
	w := fleetWorld(t)
	w.commit("head -c 3000000 /dev/urandom >big")
	node := w.newNode("far")
	node.CutAfter(1 << 20)
	w.ferry("doctor", "far").exits(0)
	if programs := w.globOnNode("bin/ferry-node-*"); len(programs) != 1 {
		t.Errorf("the node has %q", programs)
	}
	node.CutAfter(1 << 20)
	w.run("git fsck && sha256sum big").exits(0).prints(w.sh("sha256sum big"))
	if node.Accepted() != 3 {
		t.Errorf("%d connections, want 3", node.Accepted())
	}
}

// Text that compresses well puts far more in flight than the link's buffers hold.
func compressible(size int) []byte {
	var text []byte
	for line := 0; len(text) < size; line++ {
		text = append(fmt.Appendln(text, line), bytes.Repeat([]byte("-"), 20_000)...)
	}
	return text
}

// deafen loses all that is sent on the open connections, and tells neither end.
func (m member) deafen() {
	m.SetMode(sshbed.Silent)
	m.SetMode(sshbed.Pass)
}

// timeToOverrun lets a faulty sender get further ahead than it can send again.
// A sound one passes however long or short this is.
const timeToOverrun = time.Second

func TestInputIsExactAcrossACut(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	p := w.start(runArgs("echo started"+atGate+"sha256sum", nil)...)
	p.await("started")
	input := compressible(20 << 20)
	_, err := p.stdin.Write(input[:3<<20])
	w.check(err)
	node.deafen()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, _ = p.stdin.Write(input[3<<20:])
	}()
	time.Sleep(timeToOverrun)
	for range 3 {
		connections := node.Accepted()
		node.Cut()
		w.eventually("ferry has connected again", func() bool { return node.Accepted() > connections })
	}
	w.openGate()
	<-written
	p.wait().exits(0).prints(fmt.Sprintf("%x  -\n", sha256.Sum256(input)))
}

func TestOutputIsExactAcrossCuts(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	want := compressible(30 << 20)
	testbed.Write(w, w.dir, map[string]string{"text": string(want)})
	p := w.start(runArgs("echo started"+atGate+"cat text", nil)...)
	p.await("started")
	node.deafen()
	w.openGate()
	time.Sleep(timeToOverrun)
	node.Cut()
	got := make([]byte, 0, len(want))
	for range 4 {
		n, err := io.ReadFull(p.stdout, got[len(got):len(got)+5<<20])
		w.check(err)
		got = got[:len(got)+n]
		node.Cut()
	}
	o := p.wait().exits(0)
	if got = append(got, o.stdout...); !bytes.Equal(got, want) {
		t.Errorf("%d bytes of %d arrived: %s", len(got), len(want), o.stderr)
	}
}

func TestARunGoesOnWhenItsRelayIsKilled(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	p := w.start(runArgs("tee -a file", nil)...)
	for _, line := range []string{"one", "two"} {
		_, _ = fmt.Fprintln(p.stdin, line)
		p.await(line)
		w.kill(node.processes(node.dir))
	}
	p.wait().exits(0).prints("")
	w.has("file", "old\none\ntwo\n")
}

func TestAResultWaitsOnANodeThatCannotBeReached(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	p := w.start(runArgs("echo before"+atGate+"echo after; echo new >file", nil)...)
	p.await("before")
	node.SetMode(sshbed.Refuse)
	connections := node.Accepted()
	node.Cut()
	w.openGate()
	w.eventually("ferry has tried again", func() bool { return node.Accepted() > connections })
	w.check(p.cmd.Process.Signal(syscall.SIGINT))
	p.wait().says("its result will wait", "ferry wait")
	w.ferry("wait").exits(80).says("far cannot be reached")
	w.ferry("drop").exits(80).says("nothing was dropped", "--force")
	w.has("file", "old\n")
	node.SetMode(sshbed.Pass)
	w.ferry("attach").exits(0).prints("after\n")
	w.has("file", "new\n")
}

func TestALinkThatGoesSilentIsReplaced(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	p := w.pause("echo new >file")
	node.deafen()
	p.wait().exits(0)
	w.has("file", "new\n")
}
