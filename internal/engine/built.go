package engine

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

const builtPrefix = "built-"

// builtMark has the name of an image that this state folder has had built. Its time is that of the image's last use.
func (e *Engine) builtMark(image string) string {
	return filepath.Join(folder(e.stateDir), builtPrefix+state.Key(append([]string{image, e.Kind}, e.Pinned()...)...))
}

// noteUse ignores a failure, as for an image that another user of the engine has had built.
func (e *Engine) noteUse(image string) {
	if protocol.IsBuilt(image) {
		_ = os.Chtimes(e.builtMark(image), time.Time{}, time.Now())
	}
}

// RemoveBuilt removes the images that a state folder has had built, and that no run has needed for maxAge.
// One that a container uses, or whose engine does not answer, is left for the next time.
func RemoveBuilt(ctx context.Context, stateDir string, maxAge time.Duration) {
	for _, name := range state.Names(folder(stateDir)) {
		mark := filepath.Join(folder(stateDir), name)
		if info, err := os.Stat(mark); err != nil || !strings.HasPrefix(name, builtPrefix) || time.Since(info.ModTime()) <= maxAge {
			continue
		}
		image, _ := state.Read(mark) // no engine's mark is that of ""
		for _, e := range Known(stateDir) {
			if e.builtMark(image) != mark {
				continue
			}
			if _, err := e.Call(ctx, "rmi", image); err == nil || says(err, "no such image", "image not known") {
				_ = os.Remove(basesNote(mark))
				_ = os.Remove(mark)
			}
			break
		}
	}
}
