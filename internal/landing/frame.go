package landing

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
)

// A frame is one value on disk: its length and its CRC-32, four big-endian
// bytes each, then the value in gob, which keeps a path's bytes as they are.
const frameHeader = 8

var errTorn = errors.New("it is cut short or damaged")

func appendFrame(data []byte, value any) ([]byte, error) {
	out := bytes.NewBuffer(append(data, make([]byte, frameHeader)...))
	if err := gob.NewEncoder(out).Encode(value); err != nil {
		return nil, err
	}
	frame := out.Bytes()[len(data):]
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHeader))
	binary.BigEndian.PutUint32(frame[4:], crc32.ChecksumIEEE(frame[frameHeader:]))
	return out.Bytes(), nil
}

func readFrame(data []byte, value any) (rest []byte, err error) {
	if len(data) < frameHeader {
		return nil, errTorn
	}
	size := binary.BigEndian.Uint32(data)
	sum := binary.BigEndian.Uint32(data[4:])
	rest = data[frameHeader:]
	if size == 0 || uint64(size) > uint64(len(rest)) || crc32.ChecksumIEEE(rest[:size]) != sum {
		return nil, errTorn
	}
	return rest[size:], gob.NewDecoder(bytes.NewReader(rest[:size])).Decode(value)
}

const formatVersion = "1"

func firstLine(kind string) []byte {
	return []byte("ferry landing " + kind + " " + formatVersion + "\n")
}

// cutFirstLine returns what follows the line that names a file's kind and format.
func cutFirstLine(data []byte, kind string) ([]byte, error) {
	line, rest, whole := bytes.Cut(data, []byte("\n"))
	version, ours := bytes.CutPrefix(line, []byte("ferry landing "+kind+" "))
	if !whole || !ours {
		return nil, errTorn
	}
	if string(version) != formatVersion {
		return nil, fmt.Errorf("it has format %.20q, which needs a newer ferry", version)
	}
	return rest, nil
}
