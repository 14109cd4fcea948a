//go:build linux

package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/state"
)

// Remains stands for what a container leaves: itself, if the sandbox has Config.Lasts, and root's files, if it was killed.
// Its value is that sandbox's Scratch. For any other sandbox, its methods find nothing to do.
type Remains string

// A lasting container is known from a file in the scratch folder, since its supervisor may die.
type lasting struct {
	Run string
	// Engine is nil, and Name is "", if home has started the container.
	Engine *engine.Engine
	Name   string
	// Sources has where the source of each mount led when the container was made.
	Sources map[string]string
}

// record has the name of wanted for as long as the container may hold work that is nowhere else.
func (r Remains) record() string { return filepath.Join(string(r), "container") }
func (r Remains) wanted() string { return filepath.Join(string(r), "container-with-work") }

func (r Remains) note(run string, e *engine.Engine, name string, mounts []engine.Mount) error {
	container := lasting{Run: run, Engine: e, Name: name, Sources: map[string]string{}}
	for _, m := range mounts {
		container.Sources[m.Source] = paths.Resolve(m.Source)
	}
	return state.SaveAfter(r.record(), &container)
}

// Want notes that the container may hold work from now on.
func (r Remains) Want() error {
	if err := os.Rename(r.record(), r.wanted()); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, state.SyncDir(string(r)))
	}
	return nil
}

// AreWanted reports whether Want has been called, and Remove has not.
func (r Remains) AreWanted() bool { return state.Exists(r.wanted()) }

// Read calls use with a function that writes a tar archive of a folder in the stopped container. The remains must be wanted.
// If the error has engine.ErrOutOfReach, a later try may succeed.
func (r Remains) Read(ctx context.Context, use func(copyOut func(folder string, to io.Writer) error) error) error {
	container, err := state.Load[lasting](r.wanted())
	if err != nil {
		return err
	}
	// An engine makes the mounts again for a copy. It would follow a symlink that a command has put in the place of a source.
	for source, led := range container.Sources {
		if paths.Resolve(source) != led {
			return fmt.Errorf("%q has been replaced by a symlink", source)
		}
	}
	if container.Engine != nil {
		return use(func(folder string, to io.Writer) error {
			return container.Engine.CopyOut(ctx, container.Name, folder, to)
		})
	}
	conn, err := dialRelay(engine.LastingRelay(container.Run))
	if err != nil {
		return fmt.Errorf("%w: %w", engine.ErrOutOfReach, err)
	}
	defer conn.Close()
	return use(engine.CopyThrough(conn))
}

// Remove removes the container. It ignores a failure, since Reap removes later what it leaves. Home removes one that it has started.
func (r Remains) Remove() {
	for _, file := range []string{r.record(), r.wanted()} {
		container, _ := state.Load[lasting](file)
		_ = os.Remove(file)
		if container.Engine != nil {
			_ = container.Engine.Remove(context.Background(), container.Name)
		}
	}
}
