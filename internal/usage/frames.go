package usage

import "encoding/binary"

// A frameScanner reads one direction of a WebSocket (RFC 6455) in pieces of any size, and keeps no more than a frame's header.
type frameScanner struct {
	// payload gets the pieces of each message, unmasked, and end is called after the last.
	payload func([]byte)
	end     func()
	// sawExtension says that a frame was compressed or otherwise changed, and so could not be read.
	sawExtension bool

	header []byte
	// left counts the bytes of the current frame's payload that are to come, and done those that have.
	left, done uint64
}

// Bits of a frame's first two bytes.
const (
	finalBit      = 0x80
	extensionBits = 0x70
	controlBit    = 0x08
	maskBit       = 0x80
)

func (s *frameScanner) feed(data []byte) {
	for len(data) > 0 {
		if missing := headerLength(s.header) - len(s.header); missing > 0 {
			taken := min(missing, len(data))
			s.header = append(s.header, data[:taken]...)
			data = data[taken:]
			if len(s.header) < headerLength(s.header) {
				continue
			}
			s.beginFrame()
		}
		taken := min(s.left, uint64(len(data)))
		s.pass(data[:taken])
		data = data[taken:]
		s.left -= taken
		if s.left == 0 {
			s.endFrame()
		}
	}
}

// headerLength says how long the header is that starts so, as far as that tells.
func headerLength(start []byte) int {
	length := 2
	if len(start) < length {
		return length
	}
	switch start[1] &^ maskBit {
	case 126:
		length += 2
	case 127:
		length += 8
	}
	if start[1]&maskBit != 0 {
		length += 4
	}
	return length
}

func (s *frameScanner) beginFrame() {
	s.sawExtension = s.sawExtension || s.header[0]&extensionBits != 0
	s.done = 0
	s.left = uint64(s.header[1] &^ maskBit)
	switch s.left {
	case 126:
		s.left = uint64(binary.BigEndian.Uint16(s.header[2:]))
	case 127:
		s.left = binary.BigEndian.Uint64(s.header[2:])
	}
}

// pass unmasks a copy, since data is on its way to the other end.
func (s *frameScanner) pass(data []byte) {
	if s.header[0]&controlBit != 0 || s.sawExtension {
		return
	}
	if s.header[1]&maskBit == 0 {
		s.payload(data)
		return
	}
	mask := s.header[len(s.header)-4:]
	plain := make([]byte, len(data))
	for i, c := range data {
		plain[i] = c ^ mask[(s.done+uint64(i))%4]
	}
	s.done += uint64(len(data))
	s.payload(plain)
}

func (s *frameScanner) endFrame() {
	if s.header[0]&(finalBit|controlBit) == finalBit && !s.sawExtension {
		s.end()
	}
	s.header = s.header[:0]
}
