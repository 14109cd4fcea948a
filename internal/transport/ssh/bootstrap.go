package ssh

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// The scripts pass through the user's login shell in single quotes. That may be
// fish or csh, so they are one line with no single quote, backslash or "!".
// They start with the folder in d, the program's hash in sum, and the state's format in format.
const (
	locate = `case $d in "") d=${FERRY_HOME:-${XDG_STATE_HOME:-$HOME/.local/state}/ferry};; ` +
		`"~") d=$HOME;; "~/"*) d=$HOME/${d#??};; /*) ;; *) d=$HOME/$d;; esac; ` +
		`bin=$d/` + protocol.ProgramsDir + `; p=$bin/` + protocol.ProgramPrefix + `$sum; `

	serveScript = locate + `if test -x "$p"; then exec "$p" serve "$d"; ` +
		`elif test -f "$p"; then echo "` + wire.Marker + ` noexec $d"; ` +
		`elif f=$(head -c 20 "$d/format" 2>/dev/null); test "${f:-$format}" = "$format"; ` +
		`then echo "` + wire.Marker + ` missing $(uname -s) $(uname -m)"; ` +
		`else echo "` + wire.Marker + ` format $d"; fi`

	// A program that was cut short never gets its name, not even by a crash.
	uploadScript = locate + `umask 077; t=$p.$$; ` +
		`if mkdir -p "$bin" && cat >"$t" && test $(wc -c <"$t") -eq "$size" && chmod 755 "$t" && ` +
		`{ sync "$t" 2>/dev/null; true; } && mv -f "$t" "$p"; ` +
		`then echo "` + wire.Marker + ` uploaded"; else rm -f "$t"; echo "` + wire.Marker + ` unwritable $d"; fi`
)

// answerDeadline bounds connecting, logging in and the far shell's start-up.
const answerDeadline = 30 * time.Second

// maxInline is the most of a request that goes in a script. csh limits a word to 8 KiB.
const maxInline = 7000

// An invocation is a script, and the input that it must get first.
type invocation struct{ script, input string }

// invoke sets a script's variables. A folder with a name that a shell might
// take for syntax comes on stdin, where it stays text.
func (c *client) invoke(program nodebin.Program, script string) invocation {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-~"
	script = fmt.Sprintf("sum=%s; format=%d; %s", program.Sum, state.Format, script)
	if strings.Trim(c.Dir, plain) == "" {
		return invocation{script: `d="` + c.Dir + `"; ` + script}
	}
	return invocation{"IFS= read -r d; " + script, c.Dir + "\n"}
}

// dial starts the node's program, and uploads it first if it is not there.
func (c *client) dial(ctx context.Context, request protocol.Request, alive func()) (*transport.Conn, error) {
	if strings.Contains(c.Dir, "\n") {
		return nil, fault.New(fault.Usage, "the node's dir holds a line break").WithHint("mend `dir` in the config")
	}
	program := nodebin.Program{Sum: "unknown"}
	if arch, err := state.Read(c.statePath("arch")); err == nil {
		// If this fails it fails again below, once the node has said what it needs.
		if found, err := c.Programs.Program(ctx, arch); err == nil {
			program = found
		}
	}
	conn, system, err := c.serve(ctx, program, request)
	if conn != nil || err != nil {
		return conn, err
	}
	if alive != nil {
		alive()
	}
	arch, err := transport.Architecture(system)
	if err != nil {
		return nil, err
	}
	if program, err = c.Programs.Program(ctx, arch); err != nil {
		return nil, err
	}
	// Of many that arrive together, the first uploads and the others find it there.
	lock, err := state.Acquire(ctx, c.statePath("upload"), state.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	_ = state.Write(c.statePath("arch"), []byte(arch), state.Disposable) // only speed depends on it
	if conn, _, err = c.serve(ctx, program, request); conn != nil || err != nil {
		return conn, err
	}
	if err := c.upload(ctx, program); err != nil {
		return nil, err
	}
	if conn, _, err = c.serve(ctx, program, request); conn == nil && err == nil {
		err = errors.New("its program vanished after the upload")
	}
	return conn, err
}

const dirHint = "set `dir` for the node, in the config, to a folder where you can write and run programs"

// serve returns a Conn, or if the program is not there, the node's system.
func (c *client) serve(ctx context.Context, program nodebin.Program, request protocol.Request) (*transport.Conn, string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerDeadline, fmt.Errorf("%w: no answer in %v", wire.ErrLost, answerDeadline))
	defer cancel()
	first, err := transport.Peer{Node: c.Node}.Encode(request)
	if err != nil {
		return nil, "", err
	}
	start := c.invoke(program, serveScript)
	inline := base64.StdEncoding.EncodeToString([]byte(first))
	fits := len(inline) <= maxInline
	if fits {
		start.script = "export " + protocol.FirstRequestVariable + "=" + inline + "; " + start.script
	} else {
		start.input += first
	}
	conn, answer, err := c.run(ctx, start.script, func(ctx context.Context, conn *transport.Conn) (string, error) {
		if fits {
			conn.CountSent(len(first))
		}
		return conn.Greet(ctx, start.input)
	})
	switch word, rest, _ := strings.Cut(answer, " "); {
	case err != nil:
		return nil, "", err
	case answer == protocol.Ready:
		return conn, "", nil
	case word == "missing":
		return nil, rest, nil
	case word == "format":
		const text = "%.200q has state of another format than %d, which this ferry reads; nothing was changed"
		return nil, "", fault.New(fault.Refused, text, rest, state.Format).
			WithHint("upgrade ferry, or set another `dir` for the node in the config")
	case word == "noexec":
		return nil, "", fault.New(fault.NoNode, "programs cannot run from its `dir`, %q, which may be mounted noexec", rest).
			WithHint(dirHint)
	}
	return nil, "", fmt.Errorf("%w: the node answered %.80q", wire.ErrProtocol, answer)
}

func (c *client) upload(ctx context.Context, program nodebin.Program) error {
	content, err := os.ReadFile(program.Path)
	if err != nil {
		return err
	}
	start := c.invoke(program, fmt.Sprintf("size=%d; %s", len(content), uploadScript))
	_, answer, err := c.run(ctx, start.script, func(ctx context.Context, conn *transport.Conn) (string, error) {
		go func() {
			defer conn.CloseWrite()
			_, _ = io.WriteString(conn.Stream(), start.input+string(content))
		}()
		answer, err := conn.Greet(ctx, "")
		if dir, ok := strings.CutPrefix(answer, "unwritable "); ok {
			reason := "the upload was cut short"
			if complaint, ok := errors.AsType[*transport.Unreachable](conn.Explain(ctx, wire.ErrLost)); ok {
				reason = complaint.Said
			}
			err = fault.New(fault.NoNode, "its dir, %q, cannot be written: %s", dir, reason).WithHint(dirHint)
		}
		return answer, err
	})
	if err == nil && answer != "uploaded" {
		err = fmt.Errorf("%w: the node answered %.80q", wire.ErrProtocol, answer)
	}
	return err
}
