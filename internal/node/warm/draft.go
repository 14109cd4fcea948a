package warm

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/node/clone"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/toolchain"
	"github.com/ferry/ferry/internal/tree"
)

// A Source is the workspace that a seed is made of. Nothing may write to its folders until the seed is complete.
type Source struct {
	Dir   string
	Bases Bases
	// Caches has the stat cache of each tree.
	Caches []*tree.Item
	// Earlier, if set, is a seed that has what the folders held at the time Since, in nanoseconds.
	Earlier string
	Since   int64
	// Sync makes the seed outlast the boot.
	Sync bool
}

// A Draft is a seed that others can see and wait for, but that has no layers yet.
type Draft struct {
	shelf               Shelf
	seed                Seed
	from                Source
	shelfLock, seedLock *state.Lock
}

// Begin announces a seed. The caller must call Finish.
func (s Shelf) Begin(ctx context.Context, seed Seed, from Source) (_ *Draft, err error) {
	d := &Draft{shelf: s, seed: seed, from: from}
	if d.shelfLock, err = state.Acquire(ctx, s.dir(), state.Shared); err != nil {
		return nil, err
	}
	if d.seedLock, err = state.Acquire(ctx, s.SeedDir(seed.ID), state.Exclusive); err == nil {
		err = state.Save(s.notePath(seed.ID), &seed, state.Disposable)
	}
	if err != nil {
		d.release()
		return nil, err
	}
	return d, nil
}

func (d *Draft) release() {
	d.seedLock.Release()
	d.shelfLock.Release()
}

// Finish copies the folders, and then trims the shelf. If it fails, there is no seed.
func (d *Draft) Finish(ctx context.Context) error {
	err := d.fill(ctx)
	d.seedLock.Release()
	if err == nil && d.from.Sync {
		err = d.sync()
	}
	d.release()
	return errors.Join(err, d.shelf.Trim(nil))
}

var (
	errDiscarded = errors.New("the workspace was discarded meanwhile")
	errNoRoom    = errors.New("the disk has too little room")
)

func (d *Draft) fill(ctx context.Context) error {
	if err := os.MkdirAll(d.shelf.LayerDir(""), 0o700); err != nil {
		return err
	}
	earlier, _ := state.Load[Seed](d.shelf.notePath(d.from.Earlier)) // without it, everything is copied
	var layered []Folder
	for _, folder := range d.seed.Folders {
		var before Folder
		if i := slices.IndexFunc(earlier.Folders, func(f Folder) bool { return f.Path == folder.Path }); i >= 0 && earlier.Complete {
			before = earlier.Folders[i]
		}
		// A folder that cannot be read does not keep the others from flowing.
		switch made, err := d.layer(ctx, folder, before); {
		case err == nil:
			layered = append(layered, made)
		case ctx.Err() != nil, errors.Is(err, errNoRoom), errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
			return err
		}
	}
	if slices.ContainsFunc(layered, func(f Folder) bool { return f.Kind.InTree() }) {
		for i, cache := range d.from.Caches {
			if err := tree.SaveCache(d.shelf.cachePath(d.seed.ID, i), cache, time.Time{}); err != nil {
				return err
			}
		}
	}
	// A workspace is renamed before anything in it is deleted.
	if len(d.seed.Folders) > 0 && !state.Exists(d.from.Dir) {
		return errDiscarded
	}
	d.seed.Folders = layered
	d.seed.Complete = true
	return state.Save(d.shelf.notePath(d.seed.ID), &d.seed, state.Disposable)
}

// postdatedBy is how long a tool is kept from marking a file of a seed as used.
const postdatedBy = 7 * 24 * time.Hour

// spareRoom is what a seed leaves free on the disk, for results.
const spareRoom = 1 << 30

// layer returns folder with a layer. before is the same folder in the earlier seed, or is zero.
func (d *Draft) layer(ctx context.Context, folder, before Folder) (Folder, error) {
	job := clone.Job{
		Root: d.from.Dir, From: folder.Path, Skip: isSettingsFile, LinkBase: true, Layer: folder.Kind == LentLayer,
	}
	// An overlay copies a whole file to change its time, so each heir would have its own copy of all that it uses.
	if toolchain.TouchesWhatItUses(strings.TrimPrefix(folder.Path, "home/")) {
		job.Time = time.Now().Add(postdatedBy)
	}
	if before.Layer != "" {
		job.Earlier = d.shelf.LayerDir(before.Layer)
		job.Since = d.from.Since
	}
	changed, err := clone.Changes(job.Root, job.From, job.Since)
	if err != nil {
		return folder, err
	}
	if base, ok := d.from.Bases[folder.Path]; ok {
		job.Base = d.shelf.LayerDir(base.Layer)
		if changed.Names == 1 && changed.Bytes == 0 {
			changed.Names = 0 // mounting an overlay changes its upper folder
		}
	}
	if changed.Names == 0 && before.Layer != "" {
		folder.Layer = before.Layer
		folder.Size = before.Size
		return folder, nil
	}
	if free(d.shelf.dir()) < changed.Bytes+spareRoom {
		return folder, errNoRoom
	}
	folder.Layer = NewID()
	job.To = d.shelf.LayerDir(folder.Layer)
	folder.Size, err = clone.Copy(ctx, job)
	return folder, err
}

// isSettingsFile reports whether a path in a folder that flows is a tool's settings, which may hold a login.
func isSettingsFile(path string) bool { return slices.Contains(settingsFiles, path) }

var settingsFiles = []string{".npmrc", ".yarnrc", "pip.conf", "uv.toml", ".condarc", "ccache.conf", "gradle.properties", ".env"}

func free(dir string) int64 {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return 1 << 62 // a write will tell
	}
	return int64(disk.Bavail) * int64(disk.Bsize) //nolint:unconvert // narrower on macOS
}

// sync says that the seed is on the disk only once it is.
func (d *Draft) sync() error {
	if err := syncFileSystem(d.shelf.dir()); err != nil {
		return err
	}
	d.seed.Synced = true
	return state.Save(d.shelf.notePath(d.seed.ID), &d.seed, state.Durable)
}
