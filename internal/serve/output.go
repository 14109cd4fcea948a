package serve

import (
	"context"
	"slices"
	"sync"
)

const (
	// window is how many bytes of one stream are sent beyond those that the client has acknowledged.
	window = 1 << 20
	// maxChunk bounds a notification, so that one stream does not keep the others waiting.
	maxChunk = 128 << 10
)

// StreamName names a stream of output.
type StreamName string

const (
	Stdout StreamName = "stdout" // a command's standard output, or the bytes of a file or a patch
	Stderr StreamName = "stderr" // a command's standard error
)

// Chunk is the next bytes of a stream.
type Chunk struct {
	// Call is the id of the call that the bytes come from.
	Call CallID `json:"call"`
	// Stream says which of its streams they belong to.
	Stream StreamName `json:"stream"`
	// Attempt is the number of the attempt that has written them.
	Attempt int `json:"attempt,omitempty"`
	// Data has the bytes.
	Data []byte `json:"data"`
}

// A streamID tells the streams of one call apart.
type streamID struct {
	name    StreamName
	attempt int
}

// windows counts, for each stream of a call, the bytes that the client's reader has not taken yet.
type windows struct {
	ctx     context.Context
	changed *sync.Cond
	unread  map[streamID]int
}

func newWindows(ctx context.Context) *windows {
	w := &windows{ctx: ctx, changed: sync.NewCond(new(sync.Mutex)), unread: map[streamID]int{}}
	context.AfterFunc(ctx, func() {
		w.changed.L.Lock()
		defer w.changed.L.Unlock()
		w.changed.Broadcast()
	})
	return w
}

// reserve waits until the stream has room for size more bytes. Once the call is cancelled it does not wait, and may fail.
func (w *windows) reserve(stream streamID, size int) error {
	w.changed.L.Lock()
	defer w.changed.L.Unlock()
	for w.unread[stream]+size > window {
		if err := w.ctx.Err(); err != nil {
			return err
		}
		w.changed.Wait()
	}
	w.unread[stream] += size
	return nil
}

func (w *windows) release(stream streamID, size int) {
	w.changed.L.Lock()
	defer w.changed.L.Unlock()
	if unread, found := w.unread[stream]; found {
		w.unread[stream] = max(unread-size, 0)
	}
	w.changed.Broadcast()
}

// A sender is a writer whose bytes go to the client, as fast as that reads them.
type sender struct {
	call   *call
	stream streamID
}

func (s sender) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, maxChunk) {
		if err := s.call.windows.reserve(s.stream, len(chunk)); err != nil {
			return written, err
		}
		notify(s.call, "output", Chunk{Call: s.call.id, Stream: s.stream.name, Attempt: s.stream.attempt, Data: chunk})
		written += len(chunk)
	}
	return written, nil
}
