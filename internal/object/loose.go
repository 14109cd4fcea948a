package object

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zlib"
)

// LoosePath is where a loose object lies in an object folder.
func LoosePath(id ID) string {
	hex := id.String()
	return filepath.Join(hex[:2], hex[2:])
}

// WriteLoose writes content in the form of a loose object.
func WriteLoose(w io.Writer, kind Kind, size int64, content io.Reader) error {
	z, _ := zlib.NewWriterLevel(w, zlib.NoCompression)
	if _, err := z.Write(looseHeader(kind, size)); err != nil {
		return err
	}
	if err := copyExactly(z, content, size); err != nil {
		return err
	}
	return z.Close()
}

// openLoose reads a loose object from file. The Reader closes the file, and so does a failure.
func openLoose(file *os.File) (*Reader, error) {
	z := borrowInflater(file)
	release := func() {
		z.release()
		_ = file.Close()
	}
	kind, size, err := readLooseHeader(z)
	if err != nil {
		release()
		return nil, err
	}
	return &Reader{Kind: kind, Size: size, source: z, release: release}, nil
}

func readLooseHeader(z *inflater) (Kind, int64, error) {
	if err := z.start(); err != nil {
		return 0, 0, err
	}
	var header [32]byte
	for n := range header {
		if _, err := io.ReadFull(z, header[n:n+1]); err != nil {
			return 0, 0, noEOF(err)
		}
		if header[n] != 0 {
			continue
		}
		name, digits, _ := strings.Cut(string(header[:n]), " ")
		kind := slices.Index(kindNames[:], name)
		if size, err := strconv.ParseUint(digits, 10, 60); kind > 0 && err == nil {
			return Kind(kind), int64(size), nil
		}
		break
	}
	return 0, 0, corrupt("a loose object has no header")
}
