package serve

import (
	"context"
	"errors"
	"io"
	"sync"
)

// input is what a client writes to a call, in the order of its messages. It has one reader.
type input struct {
	ctx context.Context
	// grew is a hint that waiting is no longer empty.
	grew chan struct{}

	mutex    sync.Mutex
	waiting  []*piece
	hasEnded bool
}

// A piece is the data of one write. taken is closed when all of it has been read.
type piece struct {
	rest  []byte
	taken chan struct{}
}

func newInput(ctx context.Context) *input { return &input{ctx: ctx, grew: make(chan struct{}, 1)} }

// add queues data. The function that it returns waits until that has been read, and is false if it never will be.
func (in *input) add(data []byte, isLast bool) (wait func() bool) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	if in.hasEnded {
		return func() bool { return false }
	}
	in.hasEnded = isLast
	added := &piece{rest: data, taken: make(chan struct{})}
	in.waiting = append(in.waiting, added)
	select {
	case in.grew <- struct{}{}:
	default:
	}
	return func() bool {
		select {
		case <-added.taken:
		case <-in.ctx.Done():
		}
		return isClosed(added.taken)
	}
}

// Read fails once the call is cancelled, so that input which was cut short never passes for whole.
func (in *input) Read(buffer []byte) (int, error) {
	for in.ctx.Err() == nil {
		if n, err := in.readWaiting(buffer); n > 0 || err != nil || len(buffer) == 0 {
			return n, err
		}
		select {
		case <-in.grew:
		case <-in.ctx.Done():
		}
	}
	return 0, in.ctx.Err()
}

func (in *input) readWaiting(buffer []byte) (n int, err error) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	for len(in.waiting) > 0 && n < len(buffer) {
		first := in.waiting[0]
		copied := copy(buffer[n:], first.rest)
		first.rest = first.rest[copied:]
		n += copied
		if len(first.rest) == 0 {
			close(first.taken)
			in.waiting[0] = nil
			in.waiting = in.waiting[1:]
		}
	}
	if in.hasEnded && len(in.waiting) == 0 {
		return n, io.EOF
	}
	return n, nil
}

// A patientReader keeps a failure back until over is closed. A command would see it as the end of its input, and
// might finish its work with a part of that before it is stopped.
type patientReader struct {
	io.Reader
	over <-chan struct{}
}

func (r patientReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		<-r.over
	}
	return n, err
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
