package engine

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// Supplier returns the engine that is to pull or build an image: the first of the order's kind that answers.
func Supplier(ctx context.Context, order protocol.Provision, stateDir string) (*Engine, error) {
	return first(ctx, order.Kind, stateDir, func(e *Engine) error {
		if _, err := e.inspect(ctx, order.Image); !errors.Is(err, errNoImage) {
			return err
		}
		return nil
	})
}

// Provide pulls or builds an image, unless another process has done so meanwhile. It reads the tar of the
// build's files to its end, then calls received, and gives log each line that the engine prints.
func (e *Engine) Provide(ctx context.Context, order protocol.Provision, files io.Reader, received func(), log func(string)) error {
	dir := filepath.Join(folder(e.stateDir), "making-"+state.Key(e.Kind, order.Image))
	lock, err := state.Acquire(ctx, dir, state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	defer state.RemoveAll(dir) //nolint:errcheck // the next build of this image empties it
	work := filepath.Join(dir, "work")
	if err := unpack(files, work); err != nil {
		return err
	}
	received()
	_, err = e.inspect(ctx, order.Image)
	if err == nil && order.Build != nil {
		if err = e.checkBases(ctx, order.Image); err != nil {
			_, _ = e.Call(ctx, "rmi", order.Image) // it would lose its name; one that a container uses stays
		}
	}
	if !errors.Is(err, errNoImage) {
		return err
	}
	if order.Build == nil {
		return e.Pull(ctx, order.Image, log)
	}
	return e.build(ctx, order.Image, order.Build, work, log)
}

// Pull fetches an image with the user's own logins and mirrors, and gives log each line that the engine prints.
func (e *Engine) Pull(ctx context.Context, image string, log func(string)) error {
	if protocol.IsBuilt(image) {
		return fault.New(fault.Uncontained, "%s no longer has the image %s, which ferry had built", e.Kind, image).
			WithHint("start a run with the flags that built it")
	}
	err := follow(e.Command(ctx, "pull", "--", image), log)
	if err == nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return fault.New(fault.Uncontained, "%s has no image %q, and could not pull it: %w", e.Kind, image, err).
		WithHint("check the name, and `%s login` for a private one; --build takes a Dockerfile", e.Kind)
}

// follow runs a program that may take long, and gives log each line of its output. If it fails, the error is its complaint.
func follow(cmd *exec.Cmd, log func(string)) error {
	output, sink := io.Pipe()
	cmd.Stdout = sink
	cmd.Stderr = sink
	// An engine that is interrupted removes the container of the step that it was at.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 3 * time.Second
	ended := make(chan error, 1)
	go func() {
		ended <- cmd.Run()
		_ = sink.Close()
	}()
	var complaint string
	// A line that is longer than the buffer comes in pieces.
	for lines := bufio.NewReader(output); ; {
		piece, _, err := lines.ReadLine()
		if err != nil {
			break
		}
		// Of a line that is drawn over and over, the last state counts.
		line := strings.TrimRight(string(piece), " \r")
		if line = line[strings.LastIndexByte(line, '\r')+1:]; line != "" {
			complaint = cmp.Or(Complaint(line), complaint)
			log(line)
		}
	}
	err := <-ended
	if err != nil && complaint != "" {
		return complaintError(complaint)
	}
	return err
}

// withAnyImage gives use the image, or an empty one for the moment if the engine lacks it.
func (e *Engine) withAnyImage(ctx context.Context, image string, use func(image string) error) error {
	if _, err := e.inspect(ctx, image); !errors.Is(err, errNoImage) {
		if err != nil {
			return err
		}
		return use(image)
	}
	const emptyTarSize = 1024
	empty := "localhost/" + e.newName(surveyRun)
	// The label sets it apart from that of another process.
	nothing := strings.NewReader(strings.Repeat("\x00", emptyTarSize))
	if _, err := e.Feed(ctx, nothing, "import", "--change", "LABEL "+runLabel+"="+empty, "-", empty); err != nil {
		return e.Failed(err)
	}
	defer e.Call(context.WithoutCancel(ctx), "rmi", empty) //nolint:errcheck // it takes no space
	return use(empty)
}
