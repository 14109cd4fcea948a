package reach

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

// The scripts pass through the user's login shell in single quotes. That may be
// fish or csh, so they are one line with no single quote, backslash or "!".
// They start with the folder in d, the program's hash in sum, and the state's format in format.
const (
	locate = `case $d in "") d=${FERRY_HOME:-${XDG_STATE_HOME:-$HOME/.local/state}/ferry};; "~") d=$HOME;; "~/"*) d=$HOME/${d#??};; /*) ;; *) d=$HOME/$d;; esac; ` +
		`bin=$d/` + protocol.ProgramsDir + `; p=$bin/` + protocol.ProgramPrefix + `$sum; `

	serveScript = locate + `if test -x "$p"; then exec "$p" serve "$d"; ` +
		`elif test -f "$p"; then echo "` + wire.Marker + ` noexec $d"; ` +
		`elif f=$(head -c 20 "$d/format" 2>/dev/null); test "${f:-$format}" = "$format"; then echo "` + wire.Marker + ` missing $(uname -s) $(uname -m)"; ` +
		`else echo "` + wire.Marker + ` format $d"; fi`

	// A program that was cut short never gets its name, not even by a crash.
	uploadScript = locate + `umask 077; t=$p.$$; ` +
		`if mkdir -p "$bin" && cat >"$t" && test $(wc -c <"$t") -eq "$size" && chmod 755 "$t" && { sync "$t" 2>/dev/null; true; } && mv -f "$t" "$p"; ` +
		`then echo "` + wire.Marker + ` uploaded"; else rm -f "$t"; echo "` + wire.Marker + ` unwritable $d"; fi`
)

// maxInline is the most of a request that goes in a script. csh limits a word to 8 KiB.
const maxInline = 7000

// An opening is a script, and the input that it must get first.
type opening struct{ script, input string }

// open sets a script's variables. A folder with a name that a shell might
// take for syntax comes on stdin, where it stays text.
func (n *sshNode) open(program nodebin.Program, script string) opening {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-~"
	if script = fmt.Sprintf("sum=%s; format=%d; %s", program.Sum, state.Format, script); strings.Trim(n.Dir, plain) == "" {
		return opening{script: `d="` + n.Dir + `"; ` + script}
	}
	return opening{"IFS= read -r d; " + script, n.Dir + "\n"}
}

// dial starts the node's program, and uploads it first if it is not there.
func (n *sshNode) dial(ctx context.Context, request protocol.Request, alive func()) (*Conn, error) {
	if strings.Contains(n.Dir, "\n") {
		return nil, fault.New(fault.Usage, "the node's dir holds a line break").WithHint("mend `dir` in the config")
	}
	program := nodebin.Program{Sum: "unknown"}
	if arch, err := state.Read(n.memory("arch")); err == nil {
		// If this fails it fails again below, once the node has said what it needs.
		if found, err := n.Programs.Program(ctx, arch); err == nil {
			program = found
		}
	}
	conn, system, err := n.serve(ctx, program, request)
	if conn != nil || err != nil {
		return conn, err
	}
	if alive != nil {
		alive()
	}
	arch, err := architecture(system)
	if err != nil {
		return nil, err
	}
	if program, err = n.Programs.Program(ctx, arch); err != nil {
		return nil, err
	}
	// Of many that arrive together, the first uploads and the others find it there.
	lock, err := state.Acquire(ctx, n.memory("upload"), state.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	_ = state.Write(n.memory("arch"), []byte(arch), state.Disposable) // only speed depends on it
	if conn, _, err = n.serve(ctx, program, request); conn != nil || err != nil {
		return conn, err
	}
	if err := n.upload(ctx, program); err != nil {
		return nil, err
	}
	if conn, _, err = n.serve(ctx, program, request); conn == nil && err == nil {
		err = errors.New("its program vanished after the upload")
	}
	return conn, err
}

// architecture takes what `uname -s -m` prints.
func architecture(system string) (string, error) {
	kernel, machine, _ := strings.Cut(system, " ")
	if arch := nodebin.Machines[machine]; kernel == "Linux" && arch != "" {
		return arch, nil
	}
	return "", fault.New(fault.NoNode, "it runs %.40q", system).WithHint("a node needs Linux on x86-64 or arm64")
}

const dirHint = "set `dir` for the node, in the config, to a folder where you can write and run programs"

// serve returns a Conn, or if the program is not there, the node's system.
func (n *sshNode) serve(ctx context.Context, program nodebin.Program, request protocol.Request) (*Conn, string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerDeadline, fmt.Errorf("%w: no answer in %v", wire.ErrLost, answerDeadline))
	defer cancel()
	first, err := encode(n.Node, request)
	if err != nil {
		return nil, "", err
	}
	start := n.open(program, serveScript)
	if inline := base64.StdEncoding.EncodeToString(first); len(inline) <= maxInline {
		start.script = "export " + protocol.FirstRequestVariable + "=" + inline + "; " + start.script
	} else {
		start.input += string(first)
	}
	conn, answer, err := n.run(ctx, start.script, func(ctx context.Context, conn *Conn) (string, error) {
		conn.sent += int64(len(first))
		return conn.greet(ctx, start.input)
	})
	switch word, rest, _ := strings.Cut(answer, " "); {
	case err != nil:
		return nil, "", err
	case answer == protocol.Ready:
		return conn, "", nil
	case word == "missing":
		return nil, rest, nil
	case word == "format":
		return nil, "", fault.New(fault.Refused, "%.200q has state of another format than %d, which this ferry reads; nothing was changed", rest, state.Format).
			WithHint("upgrade ferry, or set another `dir` for the node in the config")
	case word == "noexec":
		return nil, "", fault.New(fault.NoNode, "programs cannot run from its `dir`, %q, which may be mounted noexec", rest).WithHint(dirHint)
	}
	return nil, "", fmt.Errorf("%w: the node answered %.80q", wire.ErrProtocol, answer)
}

func (n *sshNode) upload(ctx context.Context, program nodebin.Program) error {
	content, err := os.ReadFile(program.Path)
	if err != nil {
		return err
	}
	start := n.open(program, fmt.Sprintf("size=%d; %s", len(content), uploadScript))
	_, answer, err := n.run(ctx, start.script, func(ctx context.Context, conn *Conn) (string, error) {
		go func() {
			defer conn.in.Close()
			_, _ = io.WriteString(conn.in, start.input+string(content))
		}()
		answer, err := conn.greet(ctx, "")
		if dir, ok := strings.CutPrefix(answer, "unwritable "); ok {
			reason := "the upload was cut short"
			if complaint, ok := errors.AsType[*Unreachable](conn.explain(ctx, wire.ErrLost)); ok {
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
