package nodebin

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
)

// A release carries each program as carried/ARCH.zst, beside its SHA-256.
const (
	carriedDir = "carried"
	packSuffix = ".zst"
	sumSuffix  = ".sum"
)

func carriedPath(arch string) string { return carriedDir + "/" + arch }

// Pack builds the programs of the module at root, and leaves them where a build with the tag "release" embeds them.
func Pack(ctx context.Context, root string) error {
	dir, err := filepath.Abs(filepath.Join(root, "internal/nodebin", carriedDir))
	if err == nil {
		err = errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755))
	}
	for arch := range elfMachines {
		path := filepath.Join(dir, arch)
		if err == nil {
			err = build(ctx, root, arch, path)
		}
		if err == nil {
			err = pack(path)
		}
	}
	return err
}

// pack replaces a program with its two files.
func pack(path string) error {
	program, err := describe(path)
	content, readErr := os.ReadFile(path)
	encoder, encoderErr := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err := errors.Join(err, readErr, encoderErr); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(path+packSuffix, encoder.EncodeAll(content, nil), 0o644),
		os.WriteFile(path+sumSuffix, []byte(program.Sum), 0o644), os.Remove(path),
	)
}

func unpack(from fs.FS, arch, path string) error {
	packed, err := fs.ReadFile(from, carriedPath(arch)+packSuffix)
	if err != nil {
		return err
	}
	decoder, err := zstd.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	defer decoder.Close()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	_, err = decoder.WriteTo(file)
	// A sandbox's user runs it too, whatever the umask.
	return errors.Join(err, file.Chmod(0o755), file.Close())
}
