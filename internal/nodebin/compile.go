package nodebin

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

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

func (b *Builder) compile(ctx context.Context, arch, path string) error {
	const remedy = "install Go or a release of ferry, or set FERRY_NODE to a static build of ./cmd/ferry-node for linux/%s"
	if _, err := exec.LookPath("go"); err != nil {
		return fault.New(fault.NoNode, "ferry's node program has to be compiled, and go is not on PATH").WithHint(remedy, arch)
	}
	b.Compiling(arch)
	source := filepath.Join(filepath.Dir(path), "source")
	defer os.RemoveAll(source)
	err := b.walk(func(path string, content []byte) error {
		path = filepath.Join(source, path)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	})
	if err != nil {
		return err
	}
	if err := build(ctx, source, arch, path); err != nil {
		return fault.New(fault.NoNode, "compiling ferry's node program failed: %w", err).WithHint(remedy, arch)
	}
	return nil
}

// build makes a static program that any processor of arch runs, whatever the user's Go settings are.
func build(ctx context.Context, module, arch, path string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-mod=mod", "-trimpath", "-buildvcs=false", "-ldflags=-s -w",
		"-o", path, "./cmd/ferry-node")
	cmd.Dir = module
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0",
		"GOWORK=off", "GOFLAGS=-modcacherw=false")
	if out, err := cmd.CombinedOutput(); err != nil {
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		return fmt.Errorf("%s (%w)", lines[len(lines)-1], err)
	}
	return nil
}
