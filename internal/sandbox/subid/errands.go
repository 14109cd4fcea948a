//go:build linux

package subid

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

// These verbs of the node program are errands for a process that lacks the rights of Start.
const (
	ReclaimVerb = "reclaim"
	MeasureVerb = "measure"
)

// Serve runs the errand verb on path.
func Serve(verb, path string, answer io.Writer) error {
	if verb == ReclaimVerb {
		return Reclaim(path, control.Owner{UID: os.Geteuid(), GID: os.Getegid()})
	}
	_, err := fmt.Fprint(answer, state.Usage(path))
	return err
}

// MakeAccessible lets this process read and remove what the subordinate ids have at path and below it.
func MakeAccessible(path string) error {
	if hasRights() {
		return nil
	}
	_, err := send(ReclaimVerb, path)
	return err
}

// Usage is state.Usage, also for the folders that only the subordinate ids may enter.
func Usage(path string) (int64, error) {
	if hasRights() {
		return state.Usage(path), nil
	}
	answer, err := send(MeasureVerb, path)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(answer, 10, 64)
}

func send(verb, path string) (answer string, err error) {
	var said strings.Builder
	cmd := &exec.Cmd{Path: sys.OwnProgram, Args: []string{protocol.NodeName, verb, path}, Stdout: &said, Stderr: &said}
	if err := Start(cmd); err != nil {
		return "", err
	}
	if err := cmd.Wait(); err != nil {
		return "", fmt.Errorf("%s (%w)", strings.TrimSpace(said.String()), err)
	}
	return said.String(), nil
}
