package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A frame is a flags byte, a 24-bit length, and that many bytes of payload.
const (
	frameHeaderSize = 4
	maxFrame        = 256 << 10 // of the payload, compressed or not

	flagCompressed = 1 << 0
	flagLast       = 1 << 1 // the frame ends its message
	flagAborted    = 1 << 2 // the sender could not finish the message
)

// ErrProtocol marks bytes from the peer that no ferry would send.
var ErrProtocol = errors.New("protocol error")

// ErrAborted ends a message that its sender gave up on.
var ErrAborted = errors.New("the other end gave up on a transfer")

// The options are constant and valid, so these cannot fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(maxFrame), zstd.WithEncoderCRC(false))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame))
		return d
	})
)

// frameWriter compresses frames for as long as that pays.
type frameWriter struct {
	out      io.Writer
	compress bool
	buffer   []byte
	// After a frame that did not shrink, skip frames go out untried: data that
	// is already compressed comes in long runs.
	skip, backoff int
}

func (w *frameWriter) write(payload []byte, flags byte) error {
	frame := append(w.buffer[:0], 0, 0, 0, 0)
	if w.compress && len(payload) > 4<<10 {
		w.skip--
		if w.skip < 0 {
			frame = encoder().EncodeAll(payload, frame)
			if len(frame) < len(payload)*9/10 {
				flags |= flagCompressed
				w.backoff = 0
			} else {
				w.skip = w.backoff
				w.backoff = min(2*w.backoff+1, 16)
			}
		}
	}
	if flags&flagCompressed == 0 {
		frame = append(frame[:frameHeaderSize], payload...)
	}
	binary.BigEndian.PutUint32(frame, uint32(flags)<<24|uint32(len(frame)-frameHeaderSize))
	w.buffer = frame
	_, err := w.out.Write(frame)
	return err
}

type frameReader struct {
	in         io.Reader
	raw, plain []byte
}

// read returns the next payload, which is good until the next call.
func (r *frameReader) read() (payload []byte, flags byte, err error) {
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(r.in, header[:]); err != nil {
		return nil, 0, err
	}
	flags, size := header[0], int(binary.BigEndian.Uint32(header[:])&0xffffff)
	if size > maxFrame || flags&^(flagCompressed|flagLast|flagAborted) != 0 {
		return nil, 0, fmt.Errorf("%w: a frame of %d bytes with flags %#x", ErrProtocol, size, flags)
	}
	if cap(r.raw) < size {
		r.raw = make([]byte, min(2*size, maxFrame))
	}
	payload = r.raw[:size]
	if _, err := io.ReadFull(r.in, payload); err != nil {
		return nil, 0, err
	}
	if flags&flagCompressed != 0 {
		if r.plain, err = decoder().DecodeAll(payload, r.plain[:0]); err != nil {
			return nil, 0, fmt.Errorf("%w: %w", ErrProtocol, err)
		}
		payload = r.plain
	}
	return payload, flags, nil
}
