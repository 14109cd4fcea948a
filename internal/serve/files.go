package serve

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/excerpt"
)

// Fetching says how a caller gets the bytes of a file or a patch.
type Fetching struct {
	// Stream sends them in notifications, as stdout. There is then no limit on their size.
	Stream bool `json:"stream,omitempty"`
}

// Content is the bytes of a file or a patch.
type Content struct {
	// Content has up to 256 MiB. It is empty if they were streamed.
	Content []byte `json:"content"`
}

// fetch has write write to the client. noun is what a message calls the bytes.
func (c *call) fetch(asked Fetching, noun string, write func(io.Writer) error) (Content, error) {
	if asked.Stream {
		return Content{[]byte{}}, write(sender{c, streamID{name: Stdout}})
	}
	held := excerpt.NewWhole(noun)
	err := write(held)
	return Content{held.Bytes}, err
}

// OnFile names a file in a session.
type OnFile struct {
	AsUser
	// Path is absolute, counts from the session's workdir, or starts with "~/".
	Path string `json:"path"`
}

// ReadParams ask for a file.
type ReadParams struct {
	OnFile
	Fetching
}

func (c *call) readFile(p ReadParams) (Content, error) {
	return c.fetch(p.Fetching, p.Path, func(out io.Writer) error { return c.sessionAs(p.AsUser).Download(c.ctx, p.Path, out) })
}

// WriteFileParams bring a file. The folders above it are made too.
type WriteFileParams struct {
	OnFile
	Feeding
}

func (c *call) writeFile(p WriteFileParams) (Nothing, error) {
	content := cmp.Or[io.Reader](c.feed(p.Feeding), bytes.NewReader(nil))
	return Nothing{}, c.sessionAs(p.AsUser).Upload(c.ctx, p.Path, content)
}

// CopyParams describe a copy, as for cp -r.
type CopyParams struct {
	AsUser
	// Source is the file or folder to copy.
	Source string `json:"source"`
	// Dest is the copy's path, or a folder to put it in.
	Dest string `json:"dest"`
}

// Copied says where the copy of a folder differs from it. Each path starts with the source's.
type Copied struct {
	// Skipped lists what was left out.
	Skipped []ferry.Note `json:"skipped"`
	// Masked lists the files that were copied with a placeholder for each secret.
	Masked []ferry.Note `json:"masked"`
}

// NoteCopies returns lists that client's events fill from now on. The events are still passed on.
func NoteCopies(client *ferry.Client) *Copied {
	copied := &Copied{Skipped: []ferry.Note{}, Masked: []ferry.Note{}}
	passOn := client.Notify
	client.Notify = func(event ferry.Event) {
		if note := event.Uncopied; note != nil && note.Kind == ferry.NoteMasked {
			copied.Masked = append(copied.Masked, *note)
		} else if note != nil {
			copied.Skipped = append(copied.Skipped, *note)
		}
		passOn(event)
	}
	return copied
}

// copying adapts a method of the library that copies.
func copying(work func(*ferry.Session, context.Context, string, string) error) func(*call, CopyParams) (*Copied, error) {
	return func(c *call, p CopyParams) (*Copied, error) {
		copied := NoteCopies(&c.client)
		return copied, work(c.sessionAs(p.AsUser), c.ctx, p.Source, p.Dest)
	}
}
