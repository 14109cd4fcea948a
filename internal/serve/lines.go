package serve

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/ferry/ferry/internal/fault"
)

// maxMessage is enough for the largest file that is held in memory, in base64.
const maxMessage = 384 << 20

// endOfInput is the method of a notification that stands behind the client's last message. jrpc2 forgets the requests
// that it has queued when its input ends, so it learns of that end only once they have all been dealt with.
const endOfInput = "rpc.end"

// lines is the channel of a jrpc2 server, with one message on each line.
type lines struct {
	ctx      context.Context
	out      io.Writer
	received <-chan []byte
	scanner  *bufio.Scanner
	idle     <-chan struct{}
	hasEnded bool
	// failure is why the input could not be read to its end.
	failure error
}

// newLines reads in until it or ctx ends. The server is kept going until idle is closed.
func newLines(ctx context.Context, in io.Reader, out io.Writer, idle <-chan struct{}) *lines {
	scanner := bufio.NewScanner(in)
	scanner.Buffer(make([]byte, 64<<10), maxMessage)
	received := make(chan []byte)
	go func() {
		defer close(received)
		for scanner.Scan() {
			if line := bytes.TrimSpace(scanner.Bytes()); len(line) > 0 {
				select {
				case received <- bytes.Clone(line):
				case <-ctx.Done():
					return
				}
			}
		}
	}()
	return &lines{ctx: ctx, out: out, received: received, scanner: scanner, idle: idle}
}

func (l *lines) Recv() ([]byte, error) {
	if l.hasEnded {
		<-l.idle
		return nil, io.EOF
	}
	select {
	case line, isOpen := <-l.received:
		if isOpen {
			return line, nil
		}
		l.failure = explainUnread(l.scanner.Err())
	case <-l.ctx.Done():
	}
	l.hasEnded = true
	return []byte(`{"jsonrpc":"2.0","method":"` + endOfInput + `"}`), nil
}

func explainUnread(err error) error {
	if errors.Is(err, bufio.ErrTooLong) {
		return fault.New(fault.Refused, "a message is over the limit of %d MiB, so every call was cancelled", maxMessage>>20).
			WithKind(fault.TooLarge).WithHint("send large input in parts, with open_stdin and write")
	}
	return err
}

func (l *lines) Send(message []byte) error {
	_, err := l.out.Write(append(message, '\n'))
	return err
}

// Close leaves out open, since the last answers are sent after it.
func (*lines) Close() error { return nil }
