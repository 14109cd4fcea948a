// Package nodebin supplies the node program for an architecture: the one that
// FERRY_NODE names, the one that a release carries, or one compiled from the
// source that ferry carries. The last two are made once, in the user's cache
// folder, and with them the two ends of a stream always match.
package nodebin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// Program is a static Linux build of the node.
type Program struct {
	Path string
	Sum  string // SHA-256, in hex
}

// Machines maps what `uname -m` prints to Go's name for it.
var Machines = map[string]string{"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}

var elfMachines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// A Builder is safe for concurrent use.
type Builder struct {
	// Source is the module's go.mod and go.sum, and every package of the node.
	Source fs.FS
	// Fallback is ferry's state folder. It takes programs where the user has no cache folder to write in.
	Fallback string
	// Compiling is called before a compilation, which takes a while.
	Compiling func(arch string)

	once sync.Once
	key  string
}

// Program returns the node for linux/arch.
func (b *Builder) Program(ctx context.Context, arch string) (Program, error) {
	if path := os.Getenv("FERRY_NODE"); path != "" {
		if fits, err := fits(path, arch); err != nil {
			return Program{}, fault.New(fault.Usage, "FERRY_NODE: %w", err).
				WithHint("build one with: CGO_ENABLED=0 GOOS=linux go build ./cmd/ferry-node")
		} else if fits {
			return b.describeReady(path)
		}
	}
	if sum, err := fs.ReadFile(carried, carriedPath(arch)+sumSuffix); err == nil {
		return b.cached(ctx, string(sum[:16])+"-"+arch, func(path string) error { return unpack(carried, arch, path) })
	}
	return b.cached(ctx, b.sourceKey()+"-"+arch, func(path string) error { return b.compile(ctx, arch, path) })
}

func fits(path, arch string) (bool, error) {
	file, err := elf.Open(path)
	if err != nil {
		return false, fmt.Errorf("%q is no Linux program: %w", path, err)
	}
	return file.Machine == elfMachines[arch], file.Close()
}

// Static reports whether the Linux program at path needs no libraries.
func Static(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

func describe(path string) (Program, error) {
	content, err := os.ReadFile(path)
	sum := sha256.Sum256(content)
	path, absErr := filepath.Abs(path)
	return Program{path, hex.EncodeToString(sum[:])}, errors.Join(err, absErr)
}

// describeReady describes the program that FERRY_NODE names. It caches the hash, which takes as long to compute as a warm trip.
func (b *Builder) describeReady(path string) (Program, error) {
	type cached struct {
		Program
		Stamp string
	}
	path, err := filepath.Abs(path)
	info, statErr := os.Stat(path)
	if err := cmp.Or(err, statErr); err != nil {
		return Program{}, err
	}
	file := filepath.Join(b.Fallback, "ready-node")
	stamp := fmt.Sprint(path, info.Size(), info.ModTime().UnixNano())
	if known, _ := state.Load[cached](file); known.Stamp == stamp {
		return known.Program, nil
	}
	program, err := describe(path)
	if err == nil {
		_ = state.Save(file, &cached{program, stamp}, state.Disposable) // only speed depends on it
	}
	return program, err
}
