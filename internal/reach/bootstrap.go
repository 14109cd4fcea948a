package reach

import (
	"context"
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
// What varies comes on stdin, where it stays text: the folder, then the
// program's hash.
const (
	locate = `IFS= read -r d; read -r sum; ` +
		`case $d in "") d=${FERRY_HOME:-${XDG_STATE_HOME:-$HOME/.local/state}/ferry};; "~") d=$HOME;; "~/"*) d=$HOME/${d#??};; /*) ;; *) d=$HOME/$d;; esac; ` +
		`bin=$d/` + protocol.ProgramsDir + `; p=$bin/` + protocol.NodeName + `-$sum; `

	serveScript = locate + `if test -x "$p"; then exec "$p" serve "$d"; ` +
		`elif test -f "$p"; then echo "` + wire.Marker + ` noexec $d"; ` +
		`else echo "` + wire.Marker + ` missing $(uname -s) $(uname -m)"; fi`

	// A program that was cut short never gets its name, not even by a crash.
	uploadScript = locate + `read -r size; umask 077; t=$bin/tmp_$$; ` +
		`if mkdir -p "$bin" && cat >"$t" && test $(wc -c <"$t") -eq "$size" && chmod 755 "$t" && { sync "$t" 2>/dev/null; true; } && mv -f "$t" "$p"; ` +
		`then echo "` + wire.Marker + ` uploaded"; else rm -f "$t"; echo "` + wire.Marker + ` unwritable $d"; fi`
)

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
	kernel, machine, _ := strings.Cut(system, " ")
	arch := nodebin.Machines[machine]
	if kernel != "Linux" || arch == "" {
		return nil, fault.New(fault.NoNode, "it runs %.40q", system).WithHint("a node needs Linux on x86-64 or arm64")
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

const dirHint = "set `dir` for the node, in the config, to a folder where you can write and run programs"

// serve returns a Conn, or if the program is not there, the node's system.
func (n *sshNode) serve(ctx context.Context, program nodebin.Program, request protocol.Request) (*Conn, string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerDeadline, fmt.Errorf("%w: no answer in %v", wire.ErrLost, answerDeadline))
	defer cancel()
	conn, answer, err := n.run(ctx, serveScript, func(ctx context.Context, conn *Conn) (string, error) {
		return conn.greet(ctx, n.Dir+"\n"+program.Sum+"\n", &request)
	})
	switch word, rest, _ := strings.Cut(answer, " "); {
	case err != nil:
		return nil, "", err
	case answer == protocol.Ready:
		return conn, "", nil
	case word == "missing":
		return nil, rest, nil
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
	_, answer, err := n.run(ctx, uploadScript, func(ctx context.Context, conn *Conn) (string, error) {
		go func() {
			defer conn.in.Close()
			_, _ = io.WriteString(conn.in, fmt.Sprintf("%s\n%s\n%d\n%s", n.Dir, program.Sum, len(content), content))
		}()
		answer, err := conn.greet(ctx, "", nil)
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
