package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/ferry/ferry/internal/fault"
)

// An encoding is the byte-order mark that a file starts with, if any.
type encoding string

const (
	markedUTF8  encoding = "\xef\xbb\xbf"
	utf16Little encoding = "\xff\xfe"
	utf16Big    encoding = "\xfe\xff"
)

// readText returns a file as UTF-8. It never blocks on a FIFO, nor reads a
// device, to which a checkout's symlink could lead.
func readText(path string, limit int64) ([]byte, encoding, error) {
	if path == os.DevNull {
		return nil, "", nil
	}
	raw, err := readRegular(path, limit)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return nil, "", fault.New(fault.Usage, "cannot read %s: %w", path, err).WithHint("mend the file, or move it away")
	}
	text, enc := decode(raw)
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return nil, "", fault.New(fault.Usage, "%s:%d: not UTF-8 text", path, lineAt(text, at)).WithHint("save the file as UTF-8")
		}
		at += size
	}
	return text, enc, nil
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

func decode(raw []byte) ([]byte, encoding) {
	if text, ok := bytes.CutPrefix(raw, []byte(markedUTF8)); ok {
		return text, markedUTF8
	}
	for _, enc := range []encoding{utf16Little, utf16Big} {
		if body, ok := bytes.CutPrefix(raw, []byte(enc)); ok && len(body)%2 == 0 {
			units := make([]uint16, len(body)/2)
			for i := range units {
				units[i] = enc.order().Uint16(body[2*i:])
			}
			return []byte(string(utf16.Decode(units))), enc
		}
	}
	return raw, ""
}

func (e encoding) encode(text []byte) []byte {
	raw := []byte(e)
	if e != utf16Little && e != utf16Big {
		return append(raw, text...)
	}
	for _, unit := range utf16.Encode(bytes.Runes(text)) {
		raw = append(raw, 0, 0)
		e.order().PutUint16(raw[len(raw)-2:], unit)
	}
	return raw
}

func (e encoding) order() binary.ByteOrder {
	if e == utf16Big {
		return binary.BigEndian
	}
	return binary.LittleEndian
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
	if err = errors.Join(err, writeErr, temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}
