// Package state reads and writes the files that ferry keeps for itself, at home
// and on a node: whole or not at all, under locks, with a format version.
package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"unsafe"

	"github.com/ferry/ferry/internal/disk"
	"github.com/ferry/ferry/internal/heap"
)

// Durability says what a file must survive.
type Durability bool

const (
	// Durable files are on disk when Write returns.
	Durable Durability = true
	// Disposable files are caches: after a crash they are right, absent, or
	// refused by Read.
	Disposable Durability = false
)

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// Checksum is what Write puts after data.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli()) }

// Write replaces the file at path with data and a checksum.
func Write(path string, data []byte, durability Durability) error {
	return replace(path, durability, summed(data)...)
}

// WriteOnce is a Durable Write that does nothing if a file is already at path.
func WriteOnce(path string, data []byte) error {
	return put(path, summed(data), durably(), linkOnce)
}

// WriteAhead is WriteOnce for a file that only a later Durable write will refer to. It is on disk by the time that one is.
// Should the power fail before, Read may refuse it.
func WriteAhead(path string, data []byte) error {
	return put(path, summed(data), &syncs{content: disk.Sent, name: disk.Sent}, linkOnce)
}

func linkOnce(temp, path string) error {
	if err := os.Link(temp, path); err == nil || errors.Is(err, fs.ErrExist) {
		return os.Remove(temp)
	}
	return os.Rename(temp, path) // the file system has no hard links
}

func summed(data []byte) [][]byte {
	return [][]byte{data, binary.BigEndian.AppendUint32(nil, Checksum(data))}
}

func replace(path string, durability Durability, parts ...[]byte) error {
	if durability == Durable {
		return put(path, parts, durably(), os.Rename)
	}
	return put(path, parts, nil, func(temp, path string) error {
		// ext4 flushes a file that is renamed over another, which a cache does not need.
		_ = os.Remove(path)
		return os.Rename(temp, path)
	})
}

// put writes parts to a temporary file beside path, and calls install to move it into place.
// With no syncs, the file is Disposable.
func put(path string, parts [][]byte, how *syncs, install func(temp, path string) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "tmp_")
	if err != nil {
		return err
	}
	for _, part := range parts {
		if err == nil {
			_, err = temp.Write(part)
		}
	}
	if err == nil && how != nil {
		err = syncPaths(how.content, temp, how.needed...)
	}
	if err = errors.Join(err, temp.Close()); err == nil {
		err = install(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
		return err
	}
	if how != nil {
		return syncPaths(how.name, nil, filepath.Dir(path))
	}
	return nil
}

// Read returns what Write wrote, as a string so that parsers can share it.
func Read(path string) (string, error) {
	data, _, err := ReadSummed(path)
	return data, err
}

// ReadSummed is Read that also returns the Checksum.
func ReadSummed(path string) (string, uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	content, sum, err := Unchecked(file)
	if err != nil {
		return "", 0, err
	}
	data, err := heap.ReadString(content, int(content.Size()))
	if err == nil && Checksum(unsafe.Slice(unsafe.StringData(data), len(data))) != sum {
		return "", 0, damaged(path)
	}
	return data, sum, err
}

// Unchecked returns the data in a file that Write wrote, and the Checksum that it should have.
func Unchecked(file *os.File) (*io.SectionReader, uint32, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	var sum [4]byte
	size := info.Size() - int64(len(sum))
	if size < 0 {
		return nil, 0, damaged(file.Name())
	}
	_, err = file.ReadAt(sum[:], size)
	return io.NewSectionReader(file, 0, size), binary.BigEndian.Uint32(sum[:]), err
}

// ErrDamaged is the error for a file that does not match its checksum.
var ErrDamaged = errors.New("damaged")

func damaged(path string) error { return fmt.Errorf("%s is %w", path, ErrDamaged) }

// Save writes a value in gob, which unlike JSON keeps paths that are not UTF-8.
// Fields may be added to a saved type, but never renamed or given another type.
func Save[T any](path string, value *T, durability Durability) error {
	data, err := Encode(value)
	if err != nil {
		return err
	}
	return Write(path, data, durability)
}

// Load reads what Save wrote. On an error it returns the zero value.
func Load[T any](path string) (T, error) {
	var zero T
	data, err := Read(path)
	if err != nil {
		return zero, err
	}
	value, err := decode[T](data)
	if err != nil {
		return zero, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// Exists reports whether anything stands at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Names lists a folder, in order. One that cannot be read counts as empty.
func Names(dir string) []string {
	entries, _ := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// Usage adds up the sizes of the files under path. Each name of a file that has several counts for its share.
func Usage(path string) (bytes int64) {
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				status, _ := info.Sys().(*syscall.Stat_t)
				bytes += info.Size() / max(int64(status.Nlink), 1)
			}
		}
		return nil
	})
	return bytes
}
