//go:build linux

package supervisor

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/state"
)

// VariablesFile is where a node remembers its login shell's settings for
// toolchains, a line each.
func VariablesFile(nodeDir string) string { return filepath.Join(nodeDir, "variables") }

// Variables returns what VariablesFile holds.
func Variables(nodeDir string) []string {
	saved, _ := state.Read(VariablesFile(nodeDir))
	return strings.FieldsFunc(saved, func(c rune) bool { return c == '\n' })
}

// lend completes the sandbox's config. The trees are added, and not filled yet.
func (r *run) lend(trip *protocol.Trip, config *sandbox.Config) {
	config.Tools, config.Filled, config.Layers = trip.Tools, r.filled, filepath.Join(r.workspace.Dir, "layers")
	config.Search = r.search
	config.AnnounceKept = len(trip.Command.Args) == 0 // a session has no summary until it ends
	if !trip.Tools.Local {
		config.Variables = Variables(r.nodeDir)
	}
	r.locks = trip.Tools.Locks
	config.Relend = r.takeOutgrown()
}

// toolsReport is called when the command has ended.
func (r *run) toolsReport(ending protocol.Ending) protocol.ToolsReport {
	if ending.Code == 0 || ending.Lost || r.current == nil {
		return protocol.ToolsReport{Kept: r.box.Kept()}
	}
	// The last words may still be in the pipes. A slow reader at home can keep them there.
	drained := make(chan struct{})
	go func() {
		r.current.release()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(time.Second):
	}
	return protocol.ToolsReport{Kept: r.box.Kept(), Hidden: r.box.Hidden(r.logs[0].tail() + "\n" + r.logs[1].tail())}
}

// tail returns the last of what has been written.
func (l *log) tail() string {
	const most = 16 << 10
	l.mu.Lock()
	from := l.end - most
	l.mu.Unlock()
	reader := l.reader(from, false, true)
	defer reader.close()
	var text strings.Builder
	for chunk := make([]byte, most); ; {
		_, n, err := reader.next(chunk)
		if text.Write(chunk[:n]); err != nil {
			return text.String()
		}
	}
}
