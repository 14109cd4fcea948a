package serve

import (
	"bytes"
	"io"
	"sync/atomic"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/excerpt"
	"github.com/ferry/ferry/internal/fault"
)

// The default and the highest value of MaxOutput.
const (
	defaultMaxOutput = 16 << 20
	mostMaxOutput    = 256 << 20
)

// Listening says how a caller gets a command's output.
type Listening struct {
	// Stream sends the output in notifications, as it is written.
	Stream bool `json:"stream,omitempty"`
	// MaxOutput is how many bytes of each stream the answer has, up to 256 MiB. The default is 16 MiB, or none with Stream.
	MaxOutput *int `json:"max_output,omitempty"`
	// MergeStderr adds stderr to stdout, in the order in which the two were written.
	MergeStderr bool `json:"merge_stderr,omitempty"`
}

// Feeding says where input comes from. Without either field it is empty.
type Feeding struct {
	// Stdin is the input, or its start if OpenStdin is set too.
	Stdin []byte `json:"stdin,omitempty"`
	// OpenStdin says that more follows, by the method "write".
	OpenStdin bool `json:"open_stdin,omitempty"`
}

// Streams connect a caller to a command.
type Streams struct {
	Feeding
	Listening
	// Terminal gives the command a pty of that size. All its output is then stdout.
	Terminal *Size `json:"terminal,omitempty"`
}

// Size is a terminal's, in characters.
type Size struct {
	// Rows counts the lines.
	Rows uint16 `json:"rows"`
	// Cols counts the characters in a line.
	Cols uint16 `json:"cols"`
}

// Output is what a command has written, as far as it was kept.
type Output struct {
	// Stdout is its standard output.
	Stdout []byte `json:"stdout"`
	// Stderr is its standard error.
	Stderr []byte `json:"stderr"`
	// Truncated says that output was cut. A line in its place says how much.
	Truncated bool `json:"truncated"`
}

func (l Listening) check() error {
	if l.MaxOutput != nil && (*l.MaxOutput < 0 || *l.MaxOutput > mostMaxOutput) {
		return fault.New(fault.Usage, "max_output must be from 0 to %d bytes", mostMaxOutput).WithHint("read more than that as a stream")
	}
	return nil
}

// A tap takes one stream of a command's output. It never fails, so the command sees no broken pipe.
type tap struct {
	kept excerpt.Writer
	// client is nil if the output is not streamed.
	client io.Writer
	// dropped says that the client had no room for some of it, after the call was cancelled.
	dropped atomic.Bool
}

func (t *tap) Write(data []byte) (int, error) {
	if t.client != nil && !t.dropped.Load() {
		_, err := t.client.Write(data)
		t.dropped.Store(err != nil)
	}
	return t.kept.Write(data)
}

func (t *tap) bytes() (kept []byte, wasCut bool) {
	if t.kept.Limit > 0 {
		kept, wasCut = t.kept.Bytes()
	}
	return orEmpty(kept), wasCut || t.dropped.Load()
}

// taps take the output of one command. They are the same if the two streams are merged.
type taps struct{ stdout, stderr *tap }

func (c *call) listen(asked Listening, attempt int) taps {
	newTap := func(name StreamName) *tap {
		t := new(tap)
		if asked.Stream {
			t.client = sender{c, streamID{name, attempt}}
		} else {
			t.kept.Limit = defaultMaxOutput
		}
		if asked.MaxOutput != nil {
			t.kept.Limit = *asked.MaxOutput
		}
		return t
	}
	stdout := newTap(Stdout)
	if asked.MergeStderr {
		return taps{stdout, stdout}
	}
	return taps{stdout, newTap(Stderr)}
}

func (t taps) output() Output {
	output := Output{Stderr: []byte{}}
	output.Stdout, output.Truncated = t.stdout.bytes()
	if t.stderr != t.stdout {
		stderr, wasCut := t.stderr.bytes()
		output.Stderr = stderr
		output.Truncated = output.Truncated || wasCut
	}
	return output
}

// feed returns nil if there is no input.
func (c *call) feed(asked Feeding) io.Reader {
	if asked.OpenStdin {
		return io.MultiReader(bytes.NewReader(asked.Stdin), c.input)
	}
	c.input.add(nil, true) // a write would otherwise wait for a reader that never comes
	if len(asked.Stdin) == 0 {
		return nil
	}
	return bytes.NewReader(asked.Stdin)
}

// connect returns the streams for the call's command, and the taps at their end.
func (c *call) connect(asked Streams) (ferry.Streams, taps) {
	taps := c.listen(asked.Listening, 0)
	streams := ferry.Streams{Stdin: c.feed(asked.Feeding), Stdout: taps.stdout, Stderr: taps.stderr, Signals: c.signals, Leave: c.leaving}
	if asked.Terminal != nil {
		streams.Terminal = &ferry.Terminal{Size: ferry.Size(*asked.Terminal), Resize: c.sizes}
	} else if asked.OpenStdin {
		streams.Stdin = patientReader{streams.Stdin, c.over}
	}
	return streams, taps
}
