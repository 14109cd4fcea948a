//go:build linux

package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/state"
)

// Where commands can be root, init gives their files to the node's user before it exits. If it is killed, the node can
// neither read nor delete them, and has the engine give them back.

// owedFiles is noted in the scratch folder, since the supervisor may die too.
type owedFiles struct {
	StateDir, Kind string
	Env            []string
	Image          string
	// Folders have no symlink in their paths, and no command can replace one.
	Folders []string
}

func (r Remains) owed() string { return filepath.Join(string(r), "owed-files") }

// ownFolders picks the mounts in which init changes owners. Those are only ferry's own, and never a --mount of the user's.
func (b *backend) ownFolders(mounts []engine.Mount) []engine.Mount {
	return slices.DeleteFunc(slices.Clone(mounts), func(m engine.Mount) bool {
		return !m.Writable || !b.privileged() && !b.mayBeRoot() || !paths.Holds(b.stateDir, m.Source)
	})
}

// noteOwed does nothing for a node that is root, which can use any file.
func (b *backend) noteOwed(r Remains, mounts []engine.Mount) error {
	own := b.ownFolders(mounts)
	if len(own) == 0 || b.engine == nil || sandbox.Self().UID == 0 {
		return nil
	}
	owed := owedFiles{StateDir: b.stateDir, Kind: b.engine.Kind, Env: b.engine.Pinned(), Image: b.image.ID}
	for _, m := range own {
		isAbove := func(other engine.Mount) bool { return other.Source != m.Source && paths.Holds(other.Source, m.Source) }
		if !slices.ContainsFunc(own, isAbove) {
			owed.Folders = append(owed.Folders, paths.Resolve(m.Source))
		}
	}
	return state.SaveAfter(r.owed(), &owed)
}

// AreNeeded reports whether Read or TakeBack has work left. The scratch folder must stay meanwhile.
func (r Remains) AreNeeded() bool { return r.AreWanted() || state.Exists(r.owed()) }

// TakeBack makes the files of a container that has ended the node's own, if its init has not. It fails only if the engine is
// out of reach, when a later try may succeed. After any other failure, a capture names the files that it cannot read.
func (r Remains) TakeBack(ctx context.Context) error {
	owed, err := state.Load[owedFiles](r.owed())
	if err != nil {
		return nil //nolint:nilerr // most runs have no such note
	}
	owed.Folders = slices.DeleteFunc(owed.Folders, func(folder string) bool {
		return paths.Resolve(folder) != folder || isAllOwn(folder)
	})
	if len(owed.Folders) > 0 {
		if err := owed.takeBack(ctx); errors.Is(err, engine.ErrOutOfReach) {
			return fmt.Errorf("some files still belong to a user of a container that was killed: %w", err)
		}
	}
	r.forgetOwed()
	return nil
}

func (r Remains) forgetOwed() { _ = os.Remove(r.owed()) } // at worst the folders are looked through once more

func (o owedFiles) takeBack(ctx context.Context) error {
	e, err := engine.Open(ctx, o.Kind, o.Env, o.StateDir)
	if err != nil {
		return fmt.Errorf("%w: %w", engine.ErrOutOfReach, err)
	}
	program, err := installProgram(o.StateDir)
	if err != nil {
		return err
	}
	me := sandbox.Self()
	return e.GiveBack(ctx, o.Image, program, o.Folders, me.UID, me.GID)
}

// isAllOwn reports whether this process's user owns all that is in folder, if that is still there.
func isAllOwn(folder string) bool {
	me := os.Getuid()
	err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err == nil && unix.Lstat(path, &stat) == nil && int(stat.Uid) != me {
			return fs.ErrPermission
		}
		return err
	})
	return err == nil || !state.Exists(folder)
}
