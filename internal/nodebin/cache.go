package nodebin

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

const cachePrefix = "node-"

// staleAfter is how long another ferry's program is kept. One that is still wanted is made again.
const staleAfter = 30 * 24 * time.Hour

// cached returns the program of that key, and first calls create to write it if there is none.
func (b *Builder) cached(ctx context.Context, key string, create func(path string) error) (program Program, err error) {
	dirs := []string{filepath.Join(b.Fallback, "ferry", cachePrefix+key)}
	if cache, err := os.UserCacheDir(); err == nil {
		dirs = []string{filepath.Join(cache, "ferry", cachePrefix+key), dirs[0]}
	}
	for _, dir := range dirs {
		if program, ok := lookUp(dir); ok {
			return program, nil
		}
	}
	for _, dir := range dirs {
		var lock *state.Lock
		if lock, err = state.Acquire(ctx, dir, state.Exclusive); err == nil {
			defer lock.Release()
			return fill(dir, create)
		}
	}
	return Program{}, err
}

// lookUp returns the program in dir. It trusts the record beside it, which is written only once the program is whole.
func lookUp(dir string) (Program, bool) {
	program, err := state.Load[Program](filepath.Join(dir, "program"))
	program.Path = filepath.Join(dir, protocol.NodeName)
	return program, err == nil && state.Exists(program.Path)
}

// fill makes the program in dir, unless another process just has. The caller holds the lock on dir.
func fill(dir string, create func(path string) error) (Program, error) {
	if program, ok := lookUp(dir); ok {
		return program, nil
	}
	path := filepath.Join(dir, protocol.NodeName)
	record := filepath.Join(dir, "program")
	// The record of a program that has been deleted must go first, or a half-written program would be trusted.
	_ = os.Remove(record)
	if err := create(path); err != nil {
		return Program{}, err
	}
	program, err := describe(path)
	if err != nil {
		return Program{}, err
	}
	if err := flush(path); err != nil {
		return Program{}, err
	}
	removeStale(filepath.Dir(dir))
	return program, state.Save(record, &program, state.Durable)
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

func removeStale(cache string) {
	for _, name := range state.Names(cache) {
		dir := filepath.Join(cache, name)
		if info, err := os.Stat(dir); err != nil || !strings.HasPrefix(name, cachePrefix) || time.Since(info.ModTime()) < staleAfter {
			continue
		}
		if lock, err := state.TryLock(dir, state.Exclusive); err == nil {
			_ = state.Discard(dir) // or else the next new program does
			lock.Release()
		}
	}
}
