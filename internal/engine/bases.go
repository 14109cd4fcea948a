package engine

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// The name of a built image does not tell which images the names in its recipe stood for. So that is noted beside its mark.

func basesNote(mark string) string {
	return filepath.Join(filepath.Dir(mark), "bases-"+strings.TrimPrefix(filepath.Base(mark), builtPrefix))
}

// noteBases leaves out those that the engine lacks, as it does if only its builder has pulled them.
func (e *Engine) noteBases(ctx context.Context, image string, bases []string) {
	ids := map[string]string{}
	for _, base := range bases {
		if found, err := e.ids(ctx, base); err == nil && len(found) == 1 {
			ids[base] = found[0]
		}
	}
	note := basesNote(e.builtMark(image))
	if state.Save(note, &ids, state.Disposable) != nil {
		_ = os.Remove(note) // an earlier one would have the image built over and over
	}
}

func (e *Engine) ids(ctx context.Context, images ...string) ([]string, error) {
	text, err := e.Call(ctx, append([]string{"image", "inspect", "--format", "{{.Id}}", "--"}, images...)...)
	return strings.Fields(text), err
}

// checkBases fails as for a missing image if the user has since built or pulled another under the name of a base.
func (e *Engine) checkBases(ctx context.Context, image string) error {
	had, _ := state.Load[map[string]string](basesNote(e.builtMark(image))) // another user may have had it built
	if len(had) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(had))
	ids, err := e.ids(ctx, names...)
	if err != nil || len(ids) != len(names) {
		return nil //nolint:nilerr // a base that has been removed is no newer one
	}
	for i, name := range names {
		if ids[i] != had[name] {
			lack := fmt.Errorf("%s %w %q that is built on today's %s", e.Kind, errNoImage, image, name)
			return fault.New(fault.Uncontained, "%w", lack).WithKind(fault.NotFound).WithHint("run it again")
		}
	}
	return nil
}
