//go:build linux

package supervisor

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
)

// logCapacity is how much of each of a command's outputs the node keeps.
const logCapacity = 16 << 20

// A log is a ring in a file: eight bytes that count all that was ever written,
// then the latest capacity bytes. Readers name their place by that count, so
// they can come back after a lost connection.
type log struct {
	file     *os.File
	capacity int64

	mu      sync.Mutex
	changed sync.Cond
	end     int64
	ended   bool
	readers map[*logReader]bool
}

const logHeader = 8

func openLog(path string, capacity int64) (*log, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	var header [logHeader]byte
	_, _ = file.ReadAt(header[:], 0) // a new log has none
	l := &log{file: file, capacity: capacity, end: int64(binary.BigEndian.Uint64(header[:])), readers: map[*logReader]bool{}}
	l.changed.L = &l.mu
	return l, nil
}

// Write takes at most capacity bytes. It waits rather than overwrite what an
// owner has yet to confirm.
func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.wouldOvertake(len(p)) {
		l.changed.Wait()
	}
	first := min(int64(len(p)), l.capacity-l.end%l.capacity)
	_, err := l.file.WriteAt(p[:first], logHeader+l.end%l.capacity)
	_, wrapErr := l.file.WriteAt(p[first:], logHeader)
	if err := errors.Join(err, wrapErr); err != nil {
		return 0, err
	}
	l.end += int64(len(p))
	l.changed.Broadcast()
	_, err = l.file.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(l.end)), 0)
	return len(p), err
}

func (l *log) wouldOvertake(n int) bool {
	for r := range l.readers {
		if r.owner && l.end+int64(n)-r.confirmed > l.capacity {
			return true
		}
	}
	return false
}

// finish says that nothing more will be written.
func (l *log) finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.changed.Broadcast()
}

type logReader struct {
	log    *log
	offset int64
	limit  int64 // negative to follow
	owner  bool
	// confirmed is the first byte that may be asked for again: what has been read
	// may still be on its way.
	confirmed int64
}

// reader starts at offset, or at the oldest byte still kept. With snapshot it
// ends at what there is now.
func (l *log) reader(offset int64, owner, snapshot bool) *logReader {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &logReader{log: l, offset: min(max(offset, l.end-l.capacity, 0), l.end), limit: -1, owner: owner}
	if r.confirmed = r.offset; snapshot {
		r.limit = l.end
	}
	l.readers[r] = true
	return r
}

// next fills p with the next bytes and returns their offset, which is further
// on than expected if the reader was overtaken. At the end it returns io.EOF.
func (r *logReader) next(p []byte) (offset int64, n int, err error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.readers[r] && r.offset == l.end && !l.ended && r.limit < 0 {
		l.changed.Wait()
	}
	if r.offset = max(r.offset, l.end-l.capacity); !l.readers[r] || r.offset == l.end || r.limit >= 0 && r.offset >= r.limit {
		return r.offset, 0, io.EOF
	}
	offset = r.offset
	n, err = l.file.ReadAt(p[:min(int64(len(p)), l.end-offset, l.capacity-offset%l.capacity)], logHeader+offset%l.capacity)
	r.offset += int64(n)
	return offset, n, err
}

// confirm lets the bytes before offset be overwritten.
func (r *logReader) confirm(offset int64) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	r.confirmed = max(r.confirmed, offset)
	r.log.changed.Broadcast()
}

func (r *logReader) close() {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	delete(r.log.readers, r)
	r.log.changed.Broadcast()
}
