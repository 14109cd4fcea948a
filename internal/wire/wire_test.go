package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/klauspost/compress/zstd"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestMessagesKeepTheirBytesAndBounds(t *testing.T) {
	for _, compress := range []bool{false, true} {
		c := NewChannel(new(bytes.Buffer), compress)
		messages := [][]byte{{}, {1}, noise(maxFrame - 1), noise(maxFrame), make([]byte, maxFrame+1), make([]byte, 3*maxFrame), {}}
		for _, message := range messages {
			must(t, c.SendBytes(message))
		}
		for i, want := range messages {
			if got, err := c.ReceiveBytes(int64(len(want))); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("message %d has %d bytes (%v), want %d", i, len(got), err, len(want))
			}
		}
	}
}

func TestCompressionIsUsedWhereItPays(t *testing.T) {
	var stream bytes.Buffer
	c, random := NewChannel(&stream, true), noise(8*maxFrame)
	must(t, c.SendBytes(random))
	if extra := stream.Len() - len(random); extra > 9*frameHeaderSize {
		t.Errorf("random data grew by %d bytes", extra)
	}
	stream.Reset()
	text := bytes.Repeat([]byte("the same line again\n"), 64*maxFrame/20)
	if must(t, c.SendBytes(text)); stream.Len() > len(text)/4 {
		t.Errorf("text after random data takes %d of %d bytes", stream.Len(), len(text))
	}
}

func TestACutStreamIsNeverACleanEnd(t *testing.T) {
	var stream bytes.Buffer
	must(t, NewChannel(&stream, true).SendBytes(make([]byte, 2*maxFrame+10)))
	for cut := range stream.Len() {
		_, err := NewChannel(bytes.NewBuffer(stream.Bytes()[:cut]), false).ReceiveBytes(1 << 20)
		if !errors.Is(err, ErrLost) || errors.Is(err, io.EOF) {
			t.Fatalf("cut at byte %d: %v", cut, err)
		}
	}
}

func TestAnAbortedMessageLeavesTheChannelUsable(t *testing.T) {
	c, cause := NewChannel(new(bytes.Buffer), false), errors.New("no more")
	err := c.SendStream(func(w io.Writer) error {
		_, _ = w.Write(make([]byte, maxFrame+1))
		return cause
	})
	if _, received := c.ReceiveBytes(1 << 20); !errors.Is(err, cause) || !errors.Is(received, ErrAborted) {
		t.Errorf("the sender got %v, and the receiver %v", err, received)
	}
	must(t, Send(c, sample{Name: "next"}))
	if got, err := Receive[sample](c, 1000); err != nil || got.Name != "next" {
		t.Errorf("then came %v (%v)", got, err)
	}
}

func frame(flags byte, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(flags)<<24|uint32(len(payload))), payload...)
}

func TestWhatNoFerrySendsIsRefused(t *testing.T) {
	var undeclared bytes.Buffer
	z, err := zstd.NewWriter(&undeclared, zstd.WithWindowSize(64<<10))
	must(t, err)
	_, err = z.Write(make([]byte, 4*maxFrame))
	must(t, errors.Join(err, z.Close()))
	full := encoder().EncodeAll(make([]byte, maxFrame), nil)
	for name, stream := range map[string][]byte{
		"a long frame":                    frame(flagLast, make([]byte, maxFrame+1)),
		"unknown flags":                   frame(0x80, nil),
		"no zstd":                         frame(flagCompressed|flagLast, []byte("plain")),
		"a frame that expands too far":    frame(flagCompressed|flagLast, encoder().EncodeAll(make([]byte, maxFrame+1), nil)),
		"the same with no size given":     frame(flagCompressed|flagLast, undeclared.Bytes()),
		"the same in several zstd frames": frame(flagCompressed|flagLast, bytes.Repeat(full, 4)),
		"a message past its limit":        bytes.Repeat(frame(flagCompressed, full), 9),
	} {
		if _, err := NewChannel(bytes.NewBuffer(stream), false).ReceiveBytes(8 * maxFrame); !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := Receive[sample](NewChannel(bytes.NewBuffer(frame(flagLast, []byte("no gob"))), false), 100); !errors.Is(err, ErrProtocol) {
		t.Errorf("no gob: %v", err)
	}
}

func TestTheMarkerIsFoundAfterNoise(t *testing.T) {
	const buffer = 64
	for size := range 3 * buffer {
		r := bufio.NewReaderSize(strings.NewReader("Welcome\n"+strings.Repeat("\xff", size)+Marker+" ready\r\nframes"), buffer)
		word, err := AwaitMarker(r)
		if rest, _ := io.ReadAll(r); err != nil || word != "ready" || string(rest) != "frames" {
			t.Fatalf("after %d bytes: %q, then %q (%v)", size, word, rest, err)
		}
	}
	for text, want := range map[string]error{"Welcome\n" + Marker: ErrLost, strings.Repeat("y\n", maxNoise): ErrProtocol} {
		if _, err := AwaitMarker(bufio.NewReader(strings.NewReader(text))); !errors.Is(err, want) {
			t.Errorf("%.20q: %v, want %v", text, err, want)
		}
	}
}

// connect returns both ends of a new channel.
func connect(t *testing.T, client, server *Session) (near, far *Channel) {
	near, err := client.Open()
	must(t, err)
	far, err = server.Accept()
	must(t, err)
	return near, far
}

func TestAnUnreadChannelStallsNoOther(t *testing.T) {
	a, b := net.Pipe()
	client, server := Client(a, false), Server(b, false)
	defer client.Close()
	defer server.Close()
	bulk, unread := connect(t, client, server)
	control, listening := connect(t, client, server)
	sent := make(chan error, 1)
	go func() { sent <- bulk.SendBytes(make([]byte, 3*Window)) }()
	for received := int64(0); received < maxFrame; _, received = server.Traffic() {
		time.Sleep(time.Millisecond)
	}
	for range 100 {
		must(t, control.SendBytes([]byte("signal")))
		_, err := listening.ReceiveBytes(10)
		must(t, err)
	}
	if _, received := server.Traffic(); len(sent) > 0 || received > Window+maxFrame {
		t.Errorf("%d bytes went ahead of their reader", received)
	}
	if got, err := unread.ReceiveBytes(3 * Window); err != nil || len(got) != 3*Window || <-sent != nil {
		t.Errorf("read late, the message has %d bytes (%v)", len(got), err)
	}
}

func TestWhatArrivedBeforeTheEndCanBeReceived(t *testing.T) {
	a, b := net.Pipe()
	client, server := Client(a, true), Server(b, true)
	near, far := connect(t, client, server)
	must(t, near.SendBytes([]byte("last")))
	client.Close()
	<-server.Done()
	if got, err := far.ReceiveBytes(10); err != nil || string(got) != "last" {
		t.Errorf("got %q (%v)", got, err)
	}
	if _, err := far.ReceiveBytes(10); !errors.Is(err, ErrLost) || !errors.Is(far.SendBytes(nil), ErrLost) {
		t.Errorf("after the end: %v", err)
	}
}

func TestADeadPeerIsFound(t *testing.T) {
	for name, peer := range map[string]func(net.Conn){
		"it reads nothing": func(net.Conn) {},
		"it only reads":    func(c net.Conn) { _, _ = io.Copy(io.Discard, c) },
	} {
		a, b := net.Pipe()
		go peer(b)
		s := start(yamux.Client, a, false, time.Millisecond)
		if _, err := s.Accept(); !errors.Is(err, ErrLost) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
