package egress

import (
	"encoding/binary"
	"sync"
	"time"
)

// maxFrames bounds the messages that are captured of one WebSocket.
const maxFrames = 10_000

// A Frame is one captured message of a WebSocket.
type Frame struct {
	Time time.Time `json:"time"`
	// Sent is true for a message from the sandbox.
	Sent   bool   `json:"sent"`
	Binary bool   `json:"binary,omitempty"`
	Data   []byte `json:"data"`
}

// A socketLog has the messages of both directions in their order.
type socketLog struct {
	mu     sync.Mutex
	frames []Frame
	cut    bool
}

// A frameParser reads one direction of a WebSocket (RFC 6455) as it passes.
type frameParser struct {
	log  *socketLog
	sent bool
	// pending is the start of a frame, and message what earlier fragments held.
	pending []byte
	message Frame
	taken   int
}

func (p *frameParser) feed(data []byte) {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	p.taken += len(data)
	if p.taken > MaxBody || len(p.log.frames) >= maxFrames {
		p.log.cut = true
		return
	}
	p.pending = append(p.pending, data...)
	for {
		first, payload, rest, ok := cutFrame(p.pending)
		if !ok {
			return
		}
		p.pending = rest
		const final, control, binaryData = 0x80, 0x08, 0x02
		if first&control != 0 {
			continue
		}
		p.message.Data = append(p.message.Data, payload...)
		p.message.Binary = p.message.Binary || first&binaryData != 0
		if first&final != 0 {
			p.message.Time = time.Now()
			p.message.Sent = p.sent
			p.log.frames = append(p.log.frames, p.message)
			p.message = Frame{}
		}
	}
}

// cutFrame unmasks the first frame of data in place, if all of it is there.
func cutFrame(data []byte) (first byte, payload, rest []byte, ok bool) {
	if len(data) < 2 {
		return 0, nil, nil, false
	}
	size := uint64(data[1] & 0x7f)
	maskBytes := int(data[1]>>7) * 4
	sizeBytes := 0
	if size >= 126 {
		sizeBytes = 2 + 6*int(size-126)
	}
	header := 2 + sizeBytes + maskBytes
	if len(data) < header {
		return 0, nil, nil, false
	}
	if sizeBytes > 0 {
		var wide [8]byte
		copy(wide[8-sizeBytes:], data[2:])
		size = binary.BigEndian.Uint64(wide[:])
	}
	if size > uint64(len(data)-header) {
		return 0, nil, nil, false
	}
	payload = data[header:][:size]
	if maskBytes > 0 {
		for i := range payload {
			payload[i] ^= data[header-4+i%4]
		}
	}
	return data[0], payload, data[header+int(size):], true
}
