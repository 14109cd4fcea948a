package link

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// watchedOutput reports each write on a channel.
type watchedOutput struct {
	strings.Builder
	written chan struct{}
}

func (o *watchedOutput) Write(p []byte) (int, error) {
	defer func() { o.written <- struct{}{} }()
	return o.Builder.Write(p)
}

func TestABrokenConnectionResumesAtTheSameBytes(t *testing.T) {
	stdout := &watchedOutput{written: make(chan struct{}, 2)}
	var input []string
	first := answer{play: func(node farEnd) {
		node.tell(protocol.Event{Started: true})
		input = append(input, node.readInput())
		node.print(0, 0, "one ")
		<-stdout.written
	}}
	second := answer{reply: protocol.Reply{InputOffset: 2}, play: func(node farEnd) {
		node.tell(protocol.Event{Started: true})
		input = append(input, node.readInput(), node.readInput())
		// The node's log no longer has bytes 4 to 9.
		node.print(0, 10, "two")
		node.end(13, 7)
	}}
	l, node, news := newLink(t, first, answer{err: wire.ErrLost}, second)
	l.Stdin = strings.NewReader("input")
	l.Output[0] = stdout

	if err := l.Attach(t.Context(), config.Node{}); err != nil {
		t.Fatal(err)
	}
	if stdout.String() != "one two" || l.Ending.Code != 7 {
		t.Errorf("the output is %q, and the ending %+v", stdout.String(), l.Ending)
	}
	if diff := cmp.Diff([]string{"input", "put", ""}, input); diff != "" {
		t.Errorf("the input (-want +got):\n%s", diff)
	}
	if got := node.attaches[2].Offsets; got != [2]int64{4, 0} {
		t.Errorf("the last connection asked for the offsets %v", got)
	}
	if want := (heard{starts: 1, reconnections: 1, results: 1, missed: 6}); *news != want {
		t.Errorf("the news is %+v, want %+v", *news, want)
	}
}

func TestARunMayGoElsewhereOnlyUntilItIsLetStart(t *testing.T) {
	for _, proceeds := range []bool{false, true} {
		l, _, _ := newLink(t, answer{reply: protocol.Reply{NotStarted: true, Unknown: true}})
		conn, err := connect(t, func(node farEnd) {
			_, err := node.Bulk.ReceiveBytes(protocol.MaxSmall)
			node.check(err)
		}).OpenChannels()
		if err != nil {
			t.Fatal(err)
		}
		err = l.Start(t.Context(), conn, func(_ context.Context, bulk *wire.Channel, proceed func() error) error {
			if proceeds {
				_ = proceed()
			}
			return bulk.SendBytes([]byte("files"))
		})
		if _, notStarted := errors.AsType[*NotStarted](err); err == nil || notStarted == proceeds || l.MayHaveStarted() != proceeds {
			t.Errorf("with proceeds = %v: got %T, %[2]v", proceeds, err)
		}
	}
}

func TestANodeThatDoesNotHaveTheRun(t *testing.T) {
	const final, safeToRepeat, unsure = "final", "safe to repeat", "unsure"
	machine := transport.Traits{HasHostFolders: true}
	for name, c := range map[string]struct {
		traits                      transport.Traits
		unknown, proceeded, started bool
		want                        string
	}{
		"it says that the command never ran": {traits: machine, proceeded: true, want: safeToRepeat},
		"a machine has no trace of it":       {traits: machine, unknown: true, want: unsure},
		"home has no trace of it":            {traits: transport.Traits{IsHome: true}, unknown: true, want: safeToRepeat},
		"its own pod has no trace of it":     {traits: transport.Traits{PerRun: true}, unknown: true, want: safeToRepeat},
		"no trace, after it was let start":   {traits: machine, unknown: true, proceeded: true, want: final},
		"it was seen to start":               {traits: machine, started: true, want: final},
	} {
		l, node, _ := newLink(t, answer{reply: protocol.Reply{NotStarted: true, Unknown: c.unknown}})
		node.traits = c.traits
		l.proceeded = c.proceeded
		l.started = c.started
		err := l.Attach(t.Context(), config.Node{})
		got := final
		if notStarted, ok := errors.AsType[*NotStarted](err); ok {
			got = map[bool]string{false: safeToRepeat, true: unsure}[notStarted.Unsure]
		}
		if err == nil || got != c.want {
			t.Errorf("%s: the error is %s, want %s: %v", name, got, c.want, err)
		}
	}
}

// The clock in these cases is synctest's, so they take no real time.
func TestReconnecting(t *testing.T) {
	lost := answer{err: wire.ErrLost}
	loggedOut := answer{err: fault.New(fault.Credential, "not logged in")}
	type signals = chan os.Signal
	type detach = chan struct{}
	for name, c := range map[string]struct {
		answers []answer
		user    func(signals, detach)
		want    string
		// persists says that the Link goes on trying until its time is up.
		persists bool
	}{
		"it gives up in the end":   {answers: []answer{lost}, want: "cannot be reached", persists: true},
		"a refusal ends it":        {answers: []answer{lost, lost, loggedOut}, want: "not logged in; the run goes on there"},
		"a signal ends it":         {[]answer{lost}, func(s signals, _ detach) { s <- syscall.SIGINT }, "cannot be reached", false},
		"closing Detach ends it":   {[]answer{lost}, func(_ signals, d detach) { close(d) }, ErrDetached.Error(), false},
		"closing Signals does not": {[]answer{lost}, func(s signals, _ detach) { close(s) }, "cannot be reached", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, _, _ := newLink(t, c.answers...)
			s := make(signals, 1)
			d := make(detach)
			l.Streams = Streams{Signals: s, Detach: d}
			if c.user != nil {
				c.user(s, d)
			}
			began := time.Now()
			err := l.persist(t.Context(), wire.ErrLost)
			if took := time.Since(began); !strings.Contains(fmt.Sprint(err), c.want) || (took > persistence/2) != c.persists {
				t.Errorf("%s: after %v, got %v, want %q", name, took, err, c.want)
			}
		})
	}
}

func TestWhatTheUsersChannelsSendToTheNode(t *testing.T) {
	size := protocol.Size{Rows: 24}
	for name, c := range map[string]struct {
		signals   []os.Signal
		sizes     []protocol.Size
		want      []protocol.Control
		interrupt os.Signal
		err       error
	}{
		"closing them sends nothing": {},
		"a size":                     {sizes: []protocol.Size{size}, want: []protocol.Control{{Resize: &size}}},
		"a signal is passed on": {
			signals: []os.Signal{syscall.SIGTERM, syscall.SIGINT}, want: []protocol.Control{{Signal: "TERM"}, {Signal: "INT"}},
			interrupt: syscall.SIGTERM,
		},
		"a second Ctrl-C kills, and a third leaves": {
			signals: []os.Signal{syscall.SIGINT, syscall.SIGINT, syscall.SIGINT},
			want:    []protocol.Control{{Signal: "INT"}, {Kill: true}, {Leave: true}}, interrupt: syscall.SIGINT, err: ErrDetached,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			control := wire.NewChannel(new(bytes.Buffer), false)
			l := &Link{Streams: Streams{Signals: closedWith(c.signals), Resize: closedWith(c.sizes)}, started: true}
			conn := &transport.RunConn{Channels: protocol.Channels{Control: control}}
			talk := &conversation{Link: l, conn: conn, steps: make(chan func() error, 1)}
			result := make(chan error)
			go func() { result <- talk.loop(t.Context()) }()
			// This returns only when the loop is at rest, and so never if it spins on a closed channel.
			synctest.Wait()
			talk.steps <- func() error { return talk.handle(protocol.Event{Ended: new(protocol.Ending)}) }

			if err := <-result; !errors.Is(err, c.err) || l.Interrupt != c.interrupt {
				t.Errorf("%s: got %v, with the interrupt %v", name, err, l.Interrupt)
			}
			if diff := cmp.Diff(c.want, drain(control)); diff != "" {
				t.Errorf("%s (-want +got):\n%s", name, diff)
			}
		})
	}
}

func closedWith[T any](values []T) <-chan T {
	channel := make(chan T, len(values))
	for _, value := range values {
		channel <- value
	}
	close(channel)
	return channel
}

func drain(from *wire.Channel) (all []protocol.Control) {
	for {
		control, err := wire.Receive[protocol.Control](from, protocol.MaxSmall)
		if err != nil {
			return all
		}
		all = append(all, control)
	}
}

type failingOutput struct{ err error }

func (f failingOutput) Write([]byte) (int, error) { return 0, f.err }

func TestOutputThatCannotBeWritten(t *testing.T) {
	for cause, reported := range map[error]bool{syscall.EPIPE: false, io.ErrClosedPipe: false, syscall.ENOSPC: true} {
		l, _, _ := newLink(t, answer{play: func(node farEnd) {
			node.tell(protocol.Event{Started: true})
			node.print(0, 0, "text")
			if control := node.hear(); control.Broken != [2]bool{true, false} {
				t.Errorf("%v: the command is not told of it: %+v", cause, control)
			}
			node.end(4, 0)
		}})
		l.Output[0] = failingOutput{cause}
		if err := l.Attach(t.Context(), config.Node{}); err != nil || (l.OutputError() != nil) != reported {
			t.Errorf("%v: got %v, and the output's error is %v", cause, err, l.OutputError())
		}
	}
}
