package egress

import (
	"io"
	"iter"
	"sync"
)

// mostDecoded bounds the work that a small body which unpacks to a huge one can cause.
const mostDecoded = 256 << 20

// A decoder undoes the Content-Encoding of what is written to it. Write returns when all that can be
// decoded so far has been shown, and never fails. It is safe for concurrent use.
type decoder struct {
	show func([]byte)

	mu sync.Mutex
	// resume and stop steer a coroutine, since the decompressors only read. They are nil for a body that needs none.
	resume func() (struct{}, bool)
	stop   func()
	input  []byte
}

// newDecoder calls failed if the body cannot be decoded. Unless encoding is empty, the caller must close the decoder.
func newDecoder(encoding string, show func([]byte), failed func()) *decoder {
	d := &decoder{show: show}
	if encoding == "" {
		return d
	}
	d.resume, d.stop = iter.Pull(func(awaitInput func(struct{}) bool) {
		plain, err := decode(decoderInput{d, awaitInput}, encoding)
		if err != nil {
			failed()
			return
		}
		defer plain.Close()
		_, err = io.Copy(newDecoder("", show, nil), io.LimitReader(plain, mostDecoded))
		if err != nil {
			failed()
		}
	})
	return d
}

func (d *decoder) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.resume == nil {
		d.show(p)
	} else {
		d.input = p
		d.resume()
		d.input = nil
	}
	return len(p), nil
}

// close shows the rest. It may be called again.
func (d *decoder) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stop != nil {
		d.stop()
	}
}

// A decoderInput is what a decompressor reads. When that has used up a write, it lets Write return.
type decoderInput struct {
	d          *decoder
	awaitInput func(struct{}) bool
}

func (in decoderInput) Read(p []byte) (int, error) {
	for len(in.d.input) == 0 {
		if !in.awaitInput(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, in.d.input)
	in.d.input = in.d.input[n:]
	return n, nil
}
