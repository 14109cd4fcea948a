package wire

import (
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// OpenBare is Open for a stream with no framing, which can carry a Session of its own.
func (s *Session) OpenBare() (io.ReadWriteCloser, error) { return bare(s.mux.OpenStream()) }

// AcceptBare waits for the peer's next OpenBare.
func (s *Session) AcceptBare() (io.ReadWriteCloser, error) { return bare(s.mux.AcceptStream()) }

func bare(stream *yamux.Stream, err error) (io.ReadWriteCloser, error) {
	if err != nil {
		return nil, lost(err)
	}
	return bareStream{stream}, nil
}

// A bareStream ends in both directions at once, as a socket does. yamux ends only one, and would leave a read or a write waiting.
type bareStream struct{ stream *yamux.Stream }

func (b bareStream) Write(p []byte) (int, error) { return b.stream.Write(p) }

func (b bareStream) Read(p []byte) (int, error) {
	n, err := b.stream.Read(p)
	if err != nil {
		_ = b.stream.SetWriteDeadline(time.Now()) // the peer reads no more
	}
	return n, err
}

// Close does not wait for a link that may be dead. The peer still gets all that was written.
func (b bareStream) Close() error {
	go func() { _ = b.stream.Close() }()
	return b.stream.SetDeadline(time.Now())
}
