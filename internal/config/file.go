package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ferry/ferry/internal/fault"
)

// readText returns a file as UTF-8, with no byte-order mark. It never blocks on a FIFO,
// nor reads a device, to which a checkout's symlink could lead.
func readText(path string, limit int64) ([]byte, error) {
	if path == os.DevNull {
		return nil, nil
	}
	raw, err := readRegular(path, limit)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return nil, fault.New(fault.Usage, "cannot read %s: %w", path, err).WithHint("mend the file, or move it away")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, fault.New(fault.Usage, "cannot read %s: %w", path, err).WithHint("save the file as UTF-8")
	}
	beforeNUL, _, _ := bytes.Cut(text, []byte{0})
	if _, valid, _ := transform.Bytes(encoding.UTF8Validator, beforeNUL); valid < len(text) {
		return nil, fault.New(fault.Usage, "%s:%d: not UTF-8 text", path, lineAt(text, valid)).WithHint("save the file as UTF-8")
	}
	return text, nil
}

func readRegular(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	raw, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(raw)) > limit {
		err = fmt.Errorf("it is larger than %d KiB", limit>>10)
	}
	return raw, errors.Join(err, file.Close())
}

// replaceFile writes path in one step, so that a reader or a crash meets the
// old content or the new. The file keeps its permissions; a new one is private.
func replaceFile(path string, content []byte) error {
	temp, err := os.CreateTemp(filepath.Dir(path), ".ferry-*")
	if err != nil {
		return err
	}
	if old, statErr := os.Stat(path); statErr == nil {
		if owner, ok := old.Sys().(*syscall.Stat_t); ok {
			_ = temp.Chown(int(owner.Uid), int(owner.Gid)) // only root may, and only under sudo does it matter
		}
		err = temp.Chmod(old.Mode().Perm())
	}
	_, writeErr := temp.Write(content)
	err = errors.Join(err, writeErr, temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}
