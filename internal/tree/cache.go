package tree

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/internal/heap"
	"github.com/ferry/ferry/internal/state"
)

// A stat cache is stored as two files, so that a trip that changes little also writes little. The base has one
// record for each non-empty folder, in path order: the folder's path and its items. The overlay has the base's
// checksum, the number of items, the root's own item, and the records that differ from the base. Neither file is
// valid without the other.

const (
	cachedTaken = 1 << iota
	cachedListed
	cachedLinked
	cachedHolds // the folder is not empty, so it has a record
	cachedUnsure
)

func overlayOf(path string) string {
	return filepath.Join(filepath.Dir(path), "more-"+filepath.Base(path))
}

// SaveCache writes a stat cache. started is when the scan began, or zero if
// the caller makes sure that the clock moves on before anything is written.
//
// A file can change again within the timestamp that it has now, and then look
// untouched. So, as in git, a status as recent as the scan is not kept.
func SaveCache(path string, root *Item, started time.Time) error {
	e := &cacheEncoder{started: started}
	sum, fits := e.against(path, root)
	if !fits {
		e = &cacheEncoder{started: started, out: heap.Make[byte](0, 256+root.Count()*128)}
		e.folder(root)
		if err := state.Write(path, e.out, state.Disposable); err != nil {
			return err
		}
		sum = state.Checksum(e.out)
		e.out = nil
	}
	head := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(sum)), uint64(e.items))
	return state.Write(overlayOf(path), append(e.item(head, root), e.out...), state.Disposable)
}

type cacheEncoder struct {
	started   time.Time
	out, body []byte
	items     int
	// base, if set, holds records that need not be written again.
	base *recordReader
}

// against encodes the records that differ from the base at path, and reports whether they are few enough for an
// overlay.
func (e *cacheEncoder) against(path string, root *Item) (sum uint32, fits bool) {
	file, err := os.Open(path)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	content, sum, err := state.Unchecked(file)
	if err != nil {
		return 0, false
	}
	e.base = &recordReader{in: bufio.NewReaderSize(content, int(min(content.Size(), 128<<10))), limit: uint64(content.Size())}
	e.folder(root)
	return sum, int64(len(e.out)) <= max(content.Size()/8, 16<<10)
}

func (e *cacheEncoder) folder(folder *Item) {
	if len(folder.Items) == 0 {
		return
	}
	e.items += len(folder.Items)
	e.body = binary.AppendUvarint(e.body[:0], uint64(len(folder.Items)))
	for i := range folder.Items {
		e.body = e.item(e.body, &folder.Items[i])
	}
	if e.base == nil || !bytes.Equal(e.base.find(folder.Path), e.body) {
		e.out = appendText(appendText(e.out, folder.Path), e.body)
	}
	for i := range folder.Items {
		e.folder(&folder.Items[i])
	}
}

// racy reports whether the file changed so shortly before the scan that it could change again with the same
// timestamp.
func (e *cacheEncoder) racy(stat *Stat) bool {
	if e.started.IsZero() {
		return false
	}
	// The kernel's clock for files lags by up to a tick; some file systems count in two seconds.
	margin := 20 * time.Millisecond
	if stat.Ctime%int64(time.Second) == 0 {
		margin = 2 * time.Second
	}
	return max(stat.Ctime, stat.Mtime) >= e.started.UnixNano()-int64(margin)
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

func (e *cacheEncoder) item(out []byte, it *Item) []byte {
	stat, ctime := &it.Stat, it.Stat.Ctime
	if e.racy(stat) {
		ctime = 0
	}
	flags := flagIf(it.Taken, cachedTaken) | flagIf(it.Listed, cachedListed) | flagIf(stat.Linked, cachedLinked)
	flags |= flagIf(len(it.Items) > 0, cachedHolds) | flagIf(it.Unsure, cachedUnsure)
	out = appendID(append(appendText(out, it.Path), flags, it.Mark), it.ID)
	out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(stat.Mode)), uint64(stat.Size))
	out = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(out, uint64(stat.Mtime)), uint64(ctime))
	return binary.AppendUvarint(out, stat.Ino)
}

// A recordReader streams a base, of which it holds one record at a time.
type recordReader struct {
	in         *bufio.Reader
	limit      uint64
	path, body []byte
	ended      bool
}

// find returns a folder's record, or nil. Paths must not decrease between calls.
func (r *recordReader) find(path string) []byte {
	for !r.ended && (r.body == nil || string(r.path) < path) {
		r.path = r.text(r.path)
		r.body = r.text(r.body)
	}
	if r.ended || string(r.path) != path {
		return nil
	}
	return r.body
}

func (r *recordReader) text(buffer []byte) []byte {
	size, err := binary.ReadUvarint(r.in)
	r.ended = r.ended || err != nil || size > r.limit
	if r.ended {
		return nil
	}
	if buffer == nil || uint64(cap(buffer)) < size {
		buffer = make([]byte, 2*size)
	}
	_, err = io.ReadFull(r.in, buffer[:size])
	r.ended = err != nil
	return buffer[:size]
}

// LoadCache reads a stat cache. One that is absent or damaged is empty.
func LoadCache(path string) *Item {
	overlay, _ := state.Read(overlayOf(path))
	base, sum, err := state.ReadSummed(path)
	if err != nil {
		_ = os.Remove(path) // else the next overlay would build on it
		return new(Item)
	}
	in, root := decoder{data: overlay}, new(Item)
	named := in.number()
	count := in.number()
	holds := in.item(root)
	if in.failed || named != uint64(sum) || count > uint64(len(base)+len(overlay)) {
		return new(Item)
	}
	d := cacheDecoder{base: decoder{data: base}, overlay: map[string]string{}, free: heap.Make[Item](int(count), int(count))}
	for in.data != "" && !in.failed {
		folder := in.text(in.number())
		d.overlay[folder] = in.text(in.number())
	}
	if in.failed || holds && !d.folder(root) {
		return new(Item)
	}
	return root
}

type cacheDecoder struct {
	base    decoder
	overlay map[string]string
	free    []Item
}

func (d *cacheDecoder) record(path string) string {
	if body, ok := d.overlay[path]; ok {
		return body
	}
	for !d.base.failed {
		folder := d.base.text(d.base.number())
		body := d.base.text(d.base.number())
		if folder == path {
			return body
		}
	}
	return ""
}

func (d *cacheDecoder) folder(folder *Item) (ok bool) {
	in := decoder{data: d.record(folder.Path)}
	count := in.number()
	if count > uint64(len(d.free)) {
		return false
	}
	folder.Items = d.free[:count:count]
	d.free = d.free[count:]
	for i := range folder.Items {
		if item := &folder.Items[i]; in.item(item) && !d.folder(item) {
			return false
		}
	}
	return !in.failed
}

// item decodes one item, and reports whether it is a folder that has a record of its own.
func (d *decoder) item(it *Item) (holds bool) {
	it.Path = d.text(d.number())
	flags := d.byte()
	it.Taken = flags&cachedTaken != 0
	it.Listed = flags&cachedListed != 0
	it.Mark = d.byte()
	it.Unsure = flags&cachedUnsure != 0
	d.id(&it.ID)
	it.Stat = Stat{
		Mode: uint32(d.number()), Linked: flags&cachedLinked != 0,
		Size: int64(d.number()), Mtime: int64(d.fixed()), Ctime: int64(d.fixed()), Ino: d.number(),
	}
	return flags&cachedHolds != 0
}
