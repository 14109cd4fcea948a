package ferry

import (
	"context"
	"io"
	"io/fs"
	"os"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// attachment opens a file that comes home beside a run's trees. While the run
// is out, it is read from its node as it stands. The error for one that the run
// does not have is fs.ErrNotExist.
func (k *call) attachment(ctx context.Context, run *runs.Run, name string) (io.ReadCloser, error) {
	if run.State != runs.Running {
		return os.Open(run.AttachmentPath(name))
	}
	node, err := k.reachable(ctx, run)
	if err != nil {
		return nil, err
	}
	fetch := &protocol.Fetch{Run: run.ID, Name: name}
	conn, reply, err := k.dialer.Dial(ctx, node, protocol.Request{Fetch: fetch}, nil)
	if err != nil {
		return nil, err
	}
	if !reply.Found {
		conn.Close()
		return nil, fs.ErrNotExist
	}
	reader, writer := io.Pipe()
	go func() {
		defer conn.Close()
		for err == nil && len(reply.Chunk) > 0 && fetch.Offset < protocol.MaxAttachmentSize {
			if _, err = writer.Write(reply.Chunk); err == nil {
				fetch.Offset += int64(len(reply.Chunk))
				reply, err = conn.Ask(ctx, protocol.Request{Fetch: fetch})
			}
		}
		writer.CloseWithError(err)
	}()
	return reader, nil
}
