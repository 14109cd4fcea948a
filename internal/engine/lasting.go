package engine

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/state"
)

// A container that Lasts is not removed when it stops, so that its files can be read if it was killed.

// ErrOutOfReach is in the error of a copy that may succeed later.
var ErrOutOfReach = errors.New("the container's engine is out of reach")

// checkReach tells, after a call has failed, whether the engine itself is the cause.
func (e *Engine) checkReach(ctx context.Context) error {
	if _, err := e.Call(ctx, "version"); err != nil {
		return fmt.Errorf("%w: %w", ErrOutOfReach, err)
	}
	return nil
}

// CopyOut writes a tar archive of a folder in a container, which may have stopped. Each name starts with the folder's last.
func (e *Engine) CopyOut(ctx context.Context, container, folder string, to io.Writer) error {
	cmd := e.Command(ctx, "cp", container+":"+folder, "-")
	var stderr strings.Builder
	cmd.Stdout = to
	cmd.Stderr = &stderr
	err := cmd.Run()
	if err == nil {
		return nil
	}
	if err := e.checkReach(ctx); err != nil {
		return err
	}
	if said := Complaint(stderr.String()); said != "" {
		return complaintError(said)
	}
	return err
}

// LastingRelay names the socket through which a Volume's node asks home for the folders of a run's container.
func LastingRelay(run string) string { return "lasting-" + run }

// A piece is a part of the answer for one folder. The last has no Data, and says if the copy has failed.
type piece struct {
	Data         []byte
	Failure      string
	IsOutOfReach bool
}

type pieceWriter struct{ to *gob.Encoder }

func (w pieceWriter) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	return len(data), w.to.Encode(piece{Data: data})
}

// ServeCopies answers the calls of CopyThrough, until there are no more.
func (e *Engine) ServeCopies(ctx context.Context, container string, requests io.Reader, answer io.Writer) {
	in, out := gob.NewDecoder(requests), gob.NewEncoder(answer)
	for folder := ""; in.Decode(&folder) == nil; {
		var last piece
		if err := e.CopyOut(ctx, container, folder, pieceWriter{out}); err != nil {
			last = piece{Failure: err.Error(), IsOutOfReach: errors.Is(err, ErrOutOfReach)}
		}
		_ = out.Encode(last) // the node reports an answer that does not come
	}
}

// CopyThrough returns a CopyOut for a node that has a connection to ServeCopies. A write that fails ends its use.
func CopyThrough(conn io.ReadWriter) func(folder string, to io.Writer) error {
	in, out := gob.NewDecoder(conn), gob.NewEncoder(conn)
	return func(folder string, to io.Writer) error {
		for err := out.Encode(folder); ; {
			var next piece
			if err == nil {
				err = in.Decode(&next)
			}
			switch {
			case err != nil:
				return fmt.Errorf("%w: %w", ErrOutOfReach, err)
			case next.IsOutOfReach:
				return ErrOutOfReach
			case next.Failure != "":
				return errors.New(next.Failure)
			case len(next.Data) == 0:
				return nil
			}
			if _, err := to.Write(next.Data); err != nil {
				return err
			}
		}
	}
}

// lastingMark has the name of the container that lasts for a run on a Volume.
func lastingMark(stateDir, run string) string { return filepath.Join(folder(stateDir), "lasting-"+run) }

// Lasting returns the name of the container that lasts for a run on a Volume, or "".
func Lasting(stateDir, run string) string {
	name, _ := state.Read(lastingMark(stateDir, run)) // most runs have none
	return name
}

// RemoveLasting removes that container, if there is one.
func (v *Volume) RemoveLasting(ctx context.Context, run string) error {
	name := Lasting(v.stateDir, run)
	if name == "" {
		return nil
	}
	if err := v.Remove(ctx, name); err != nil {
		return err
	}
	return os.RemoveAll(lastingMark(v.stateDir, run))
}
