package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/object"
)

// withLessMemory keeps git from mapping whole packs, which cuts its memory use to a third.
func (r Runner) withLessMemory() Runner {
	return r.WithConfig("core.packedGitLimit=64m", "core.packedGitWindowSize=16m",
		"core.deltaBaseCacheLimit=32m", "core.bigFileThreshold=16m")
}

// Description is an object without its content. The ID of a missing one is zero.
type Description struct {
	ID   object.ID
	Kind object.Kind
	Size int64
}

// Describe looks up each of names, which may be any revisions.
func (r Runner) Describe(ctx context.Context, names []string) ([]Description, error) {
	found := make([]Description, 0, len(names))
	if len(names) == 0 {
		return found, nil
	}
	out, err := r.withLessMemory().Output(ctx, strings.Join(names, "\n")+"\n", "cat-file", "--batch-check", "--buffer")
	for line := range strings.Lines(out) {
		found = append(found, parseDescription(line))
	}
	if err == nil && len(found) != len(names) {
		err = errors.New("git cat-file did not answer for every name")
	}
	return found, err
}

func parseDescription(line string) (d Description) {
	fields := strings.Fields(line)
	if len(fields) != 3 {
		return d
	}
	for kind := object.Commit; kind <= object.Tag; kind++ {
		if kind.String() == fields[1] {
			d.ID, _ = object.ParseID(fields[0])
			d.Size, _ = strconv.ParseInt(fields[2], 10, 64)
			d.Kind = kind
		}
	}
	return d
}

// Objects reads a repository's objects through one git process, which starts
// on first use. It is safe for concurrent use: Open waits until the Reader
// before it is closed.
type Objects struct {
	runner Runner
	mu     sync.Mutex
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
}

// Objects returns a reader of objects, which the caller must close.
func (r Runner) Objects() *Objects { return &Objects{runner: r.withLessMemory()} }

func (o *Objects) start() (err error) {
	cmd, _ := o.runner.command(context.Background(), []string{"cat-file", "--batch"})
	var out io.Reader
	if o.in, err = cmd.StdinPipe(); err == nil {
		out, err = cmd.StdoutPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		o.cmd = cmd
		o.out = bufio.NewReaderSize(out, 64<<10)
	}
	return err
}

// Open implements object.Source. A repository that has gone has no objects.
func (o *Objects) Open(id object.ID) (*object.Reader, error) {
	o.mu.Lock()
	var line string
	if o.cmd != nil || o.start() == nil {
		_, err := fmt.Fprintln(o.in, id)
		if err == nil {
			line, err = o.out.ReadString('\n')
		}
		if err != nil {
			o.stop() // git dies on an object that a partial clone lacks
		}
	}
	found := parseDescription(line)
	if found.ID != id {
		o.mu.Unlock()
		return nil, fmt.Errorf("object %s: %w", id, object.ErrMissing)
	}
	content := &io.LimitedReader{R: o.out, N: found.Size + 1} // a newline follows
	return object.NewReader(id, found.Kind, found.Size, content, func() {
		defer o.mu.Unlock()
		// A short rest is skipped. For a long one, it is faster to start git anew.
		_, _ = io.CopyN(io.Discard, content, 1<<20)
		if content.N > 0 {
			o.stop()
		}
	}), nil
}

func (o *Objects) stop() {
	if o.cmd != nil {
		_ = o.cmd.Process.Kill()
		_ = o.cmd.Wait()
		o.cmd = nil
	}
}

// Close ends the process.
func (o *Objects) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stop()
}

// ReadEach visits the objects with the given ids, in order, through one process
// that does not wait between them. visit gets a zero Description for one that is
// missing, and need not read content to its end.
func (r Runner) ReadEach(ctx context.Context, ids []object.ID, visit func(i int, found Description, content io.Reader) error) error {
	if len(ids) == 0 {
		return nil
	}
	return r.scan(ctx, Lines("", ids), []string{"cat-file", "--batch", "--buffer"}, func(out *bufio.Reader) error {
		for i := range ids {
			line, err := out.ReadString('\n')
			if err != nil {
				return nil //nolint:nilerr // git has failed, and its exit status says why
			}
			found := parseDescription(line)
			content := &io.LimitedReader{R: out, N: found.Size}
			if err := visit(i, found, content); err != nil {
				return err
			}
			if found.ID.IsZero() {
				continue
			}
			// A newline follows the content.
			if _, err := io.CopyN(io.Discard, out, content.N+1); err != nil {
				return nil //nolint:nilerr // as above
			}
		}
		return nil
	})
}
