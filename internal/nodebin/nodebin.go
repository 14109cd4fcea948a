// Package nodebin supplies the node program for an architecture: the one that
// FERRY_NODE names, or one compiled from the source that ferry carries, once,
// into the user's cache folder. Either way the two ends of a stream match.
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
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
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
	// Fallback is ferry's state folder. It takes builds where the user has no cache folder.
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
			return Program{}, fault.New(fault.Usage, "FERRY_NODE: %w", err).WithHint("build one with: CGO_ENABLED=0 GOOS=linux go build ./cmd/ferry-node")
		} else if fits {
			return b.describeReady(path)
		}
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = b.Fallback
	}
	dir := filepath.Join(cache, "ferry", "node-"+b.sourceKey()+"-"+arch)
	built := func() (Program, bool) {
		program, err := state.Load[Program](filepath.Join(dir, "program"))
		program.Path = filepath.Join(dir, protocol.NodeName)
		return program, err == nil && state.Exists(program.Path)
	}
	if program, ok := built(); ok {
		return program, nil
	}
	lock, err := state.Acquire(ctx, dir, state.Exclusive)
	if err != nil {
		return Program{}, err
	}
	defer lock.Release()
	if program, ok := built(); ok {
		return program, nil
	}
	return b.compile(ctx, dir, arch)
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
	defer file.Close()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

func describe(path string) (Program, error) {
	content, err := os.ReadFile(path)
	sum := sha256.Sum256(content)
	path, absErr := filepath.Abs(path)
	return Program{path, hex.EncodeToString(sum[:])}, errors.Join(err, absErr)
}

// describeReady remembers the hash, which would take as long as a warm trip.
func (b *Builder) describeReady(path string) (Program, error) {
	type memory struct {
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
	if known, _ := state.Load[memory](file); known.Stamp == stamp {
		return known.Program, nil
	}
	program, err := describe(path)
	if err == nil {
		_ = state.Save(file, &memory{program, stamp}, state.Disposable) // only speed depends on it
	}
	return program, err
}

// walk visits the source, less its tests.
func (b *Builder) walk(visit func(path string, content []byte) error) error {
	return fs.WalkDir(b.Source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") {
			return err
		}
		content, err := fs.ReadFile(b.Source, path)
		return errors.Join(err, visit(path, content))
	})
}

func (b *Builder) sourceKey() string {
	b.once.Do(func() {
		digest := sha256.New()
		_ = b.walk(func(path string, content []byte) error { // an embedded file cannot fail to read
			_, _ = fmt.Fprintf(digest, "%s\x00%d\x00", path, len(content))
			digest.Write(content)
			return nil
		})
		b.key = hex.EncodeToString(digest.Sum(nil)[:8])
	})
	return b.key
}

func (b *Builder) compile(ctx context.Context, dir, arch string) (Program, error) {
	const remedy = "install Go, or set FERRY_NODE to a static build of ./cmd/ferry-node for linux/%s"
	goTool, err := exec.LookPath("go")
	if err != nil {
		return Program{}, fault.New(fault.NoNode, "ferry's node program has to be compiled, and go is not on PATH").WithHint(remedy, arch)
	}
	b.Compiling(arch)
	source := filepath.Join(dir, "source")
	defer os.RemoveAll(source)
	err = b.walk(func(path string, content []byte) error {
		path = filepath.Join(source, path)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	})
	if err != nil {
		return Program{}, err
	}
	path := filepath.Join(dir, protocol.NodeName)
	cmd := exec.CommandContext(ctx, goTool, "build", "-mod=mod", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/ferry-node")
	cmd.Dir = source
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off", "GOFLAGS=-modcacherw=false")
	if out, err := cmd.CombinedOutput(); err != nil {
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		return Program{}, fault.New(fault.NoNode, "compiling ferry's node program failed: %s (%w)", lines[len(lines)-1], err).WithHint(remedy, arch)
	}
	program, err := describe(path)
	if err != nil {
		return Program{}, err
	}
	return program, state.Save(filepath.Join(dir, "program"), &program, state.Durable)
}
