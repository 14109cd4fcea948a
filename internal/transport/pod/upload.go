package pod

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"

	"github.com/ferry/ferry/internal/nodebin"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/wire"
)

// receiveScript runs the node program, from the claim if an earlier pod has left
// it there, and else from stdin. Home sends nothing more until the program has
// answered, so head cannot read past its end.
const receiveScript = `set -e
say() { echo "` + wire.Marker + ` $*"; }
say ` + protocol.Ready + `
system=$(uname -s -m)
say "$system"
read -r sum
program=` + protocol.ClaimState + `/` + protocol.ProgramsDir + `/` + protocol.ProgramPrefix + `$sum
if ! test -x "$program"; then
	program=` + protocol.PodDir + `/upload
	if command -v gzip >/dev/null; then
		say gzip && read -r size && head -c "$size" | gzip -d >$program
	else
		say plain && read -r size && head -c "$size" >$program
	fi
	chmod 755 $program
fi
exec "$program" ` + protocol.FurnishVerb + ` ` + protocol.PodDir + `
`

// upload is home's side of receiveScript, from after its first line.
func (p *pod) upload(ctx context.Context, conn *transport.Conn) (program nodebin.Program, err error) {
	system, err := conn.AwaitMarker()
	if err != nil {
		return program, err
	}
	arch, err := transport.Architecture(system)
	if err != nil {
		return program, err
	}
	if program, err = p.Programs.Program(ctx, arch); err != nil {
		return program, err
	}
	// If a write fails, so does the next read, which has more to say.
	_, _ = fmt.Fprintln(conn.Stream(), program.Sum)
	word, err := conn.AwaitMarker()
	if word == "gzip" || word == "plain" {
		var content []byte
		if word == "gzip" {
			content, err = p.gzipped(ctx, program, arch)
		} else {
			content, err = os.ReadFile(program.Path)
		}
		if err != nil {
			return program, err
		}
		_, _ = fmt.Fprintln(conn.Stream(), len(content))
		_, _ = conn.Stream().Write(content)
		word, err = conn.AwaitMarker()
	}
	if err == nil && word != protocol.Ready {
		err = fmt.Errorf("%w: the pod answered %.80q", wire.ErrProtocol, word)
	}
	return program, err
}

// gzipped returns the program at less than half its size. Every pod is sent
// it, so the latest for each architecture is kept.
func (p *pod) gzipped(ctx context.Context, program nodebin.Program, arch string) ([]byte, error) {
	type cached struct {
		Sum     string
		Content []byte
	}
	dir := filepath.Join(p.podsDir(), "program-"+arch)
	lock, err := state.Acquire(ctx, dir, state.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	if kept, _ := state.Load[cached](filepath.Join(dir, "gzip")); kept.Sum == program.Sum {
		return kept.Content, nil
	}
	content, err := os.ReadFile(program.Path)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, writeErr := packer.Write(content)
	if err := errors.Join(err, writeErr, packer.Close()); err != nil {
		return nil, err
	}
	_ = state.Save(filepath.Join(dir, "gzip"), &cached{program.Sum, packed.Bytes()}, state.Disposable) // only speed depends on it
	return packed.Bytes(), nil
}
