//go:build linux

package job

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
)

// logCapacity is how much of each of a command's outputs the node keeps.
const logCapacity = 16 << 20

// A log is a ring in a file: eight bytes that count all that was ever written,
// then the latest capacity bytes. Readers name their place by that count, so
// they can come back after a lost connection.
//
// What the file does not take, as on a full disk, waits in memory, where readers
// find it too. A note beside the file has the count at the end, so a later reader
// learns how much never got there.
type log struct {
	path     string
	file     *os.File // nil while it cannot be opened
	capacity int64

	mu      sync.Mutex
	changed sync.Cond
	end     int64
	// unwritten are the last bytes before end.
	unwritten []byte
	// lost counts the bytes after end that an earlier process could not keep.
	lost    int64
	ended   bool
	readers map[*logReader]bool
}

const logHeader = 8

func openLog(path string, capacity int64) *log {
	l := &log{path: path, capacity: capacity, readers: map[*logReader]bool{}}
	l.changed.L = &l.mu
	var header [logHeader]byte
	if l.open() {
		_, _ = l.file.ReadAt(header[:], 0) // a new log has none
	}
	l.end = max(int64(binary.BigEndian.Uint64(header[:])), 0)
	total, _ := strconv.ParseInt(runfolder.ReadNote(l.totalNote()), 10, 64)
	l.lost = max(total-l.end, 0)
	return l
}

func (l *log) totalNote() string { return l.path + "-total" }

func (l *log) open() bool {
	if l.file == nil {
		l.file, _ = os.OpenFile(l.path, os.O_RDWR|os.O_CREATE, 0o600) // the next write tries again
	}
	return l.file != nil
}

// Write takes at most capacity bytes, and never fails. It waits rather than
// overwrite what an owner has yet to confirm.
func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.wouldOvertake(len(p)) {
		l.changed.Wait()
	}
	l.end += int64(len(p))
	if len(l.unwritten) == 0 {
		l.unwritten = append([]byte(nil), l.store(p)...)
	} else {
		all := append(l.unwritten, p...)
		l.unwritten = l.store(all[max(int64(len(all))-l.capacity, 0):])
	}
	l.changed.Broadcast()
	return len(p), nil
}

// store writes p, which are the last bytes before end, and returns those that the file did not take.
func (l *log) store(p []byte) (rest []byte) {
	if !l.open() {
		return p
	}
	rest = p
	for len(rest) > 0 {
		at := (l.end - int64(len(rest))) % l.capacity
		n, err := l.file.WriteAt(rest[:min(int64(len(rest)), l.capacity-at)], logHeader+at)
		rest = rest[n:]
		if err != nil {
			break
		}
	}
	if len(rest) == len(p) {
		return p
	}
	if _, err := l.file.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(l.end-int64(len(rest)))), 0); err != nil {
		return p
	}
	if len(rest) == 0 {
		return nil
	}
	return rest
}

func (l *log) wouldOvertake(n int) bool {
	for r := range l.readers {
		if r.owner && l.end+int64(n)-r.confirmed > l.capacity {
			return true
		}
	}
	return false
}

// finish says that nothing more will be written. Each call tries again to store what is in memory.
func (l *log) finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwritten = l.store(l.unwritten)
	if total := l.end + l.lost; total > 0 {
		_ = runfolder.SaveNote(l.totalNote(), strconv.FormatInt(total, 10)) // a disk that takes not even this leaves no way to say so
	}
	l.ended = true
	l.changed.Broadcast()
}

// tail returns the last of what has been written.
func (l *log) tail() string {
	const most = 16 << 10
	l.mu.Lock()
	from := l.end - most
	l.mu.Unlock()
	reader := l.reader(from, false, true)
	defer reader.close()
	var text strings.Builder
	for chunk := make([]byte, most); ; {
		_, n, err := reader.next(chunk)
		text.Write(chunk[:n])
		if err != nil {
			return text.String()
		}
	}
}

// discard deletes the log.
func (l *log) discard() (err error) {
	for _, path := range []string{l.path, l.totalNote()} {
		if removeErr := os.Remove(path); !errors.Is(removeErr, fs.ErrNotExist) {
			err = errors.Join(err, removeErr)
		}
	}
	return errors.Join(err, l.file.Close())
}

// A logReader is one client's place in a log.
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
	r.confirmed = r.offset
	if snapshot {
		r.limit = l.end
	}
	l.readers[r] = true
	return r
}

// next fills p with the next bytes and returns their offset, which is further
// on than expected if some are no longer to be had. At the end it returns io.EOF,
// with the offset of the end.
func (r *logReader) next(p []byte) (offset int64, n int, err error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for n == 0 {
		for l.readers[r] && r.offset == l.end && !l.ended && r.limit < 0 {
			l.changed.Wait()
		}
		r.offset = max(r.offset, min(l.end+l.lost-l.capacity, l.end))
		if r.offset == l.end {
			return l.end + l.lost, 0, io.EOF
		}
		if !l.readers[r] || r.limit >= 0 && r.offset >= r.limit {
			return r.offset, 0, io.EOF
		}
		offset = r.offset
		stored := l.end - int64(len(l.unwritten))
		if offset >= stored {
			n = copy(p, l.unwritten[offset-stored:])
		} else {
			n, _ = l.file.ReadAt(p[:min(int64(len(p)), stored-offset, l.capacity-offset%l.capacity)], logHeader+offset%l.capacity)
		}
		r.offset += int64(n)
		if n == 0 {
			r.offset = stored // the file is damaged
		}
	}
	return offset, n, nil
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
