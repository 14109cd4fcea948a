package tree

import (
	"encoding/binary"
	"time"

	"github.com/ferry/ferry/internal/state"
)

const (
	cachedTaken = 1 << iota
	cachedListed
	cachedLinked
)

// SaveCache writes a stat cache. started is when the scan began, or zero if
// the caller makes sure that the clock moves on before anything is written.
//
// A file can change again within the timestamp that it has now, and then look
// untouched. So, as in git, a status as recent as the scan is not kept.
func SaveCache(path string, root *Item, started time.Time) error {
	e := cacheEncoder{started: started}
	e.out = make([]byte, 0, 256+root.Count()*112)
	e.item(root)
	return state.Write(path, e.out, state.Disposable)
}

type cacheEncoder struct {
	out     []byte
	started time.Time
}

func (e *cacheEncoder) racy(stat Stat) bool {
	// The kernel's clock for files lags by up to a tick; some file systems count in two seconds.
	margin := 20 * time.Millisecond
	if stat.Ctime%int64(time.Second) == 0 {
		margin = 2 * time.Second
	}
	return !e.started.IsZero() && max(stat.Ctime, stat.Mtime) >= e.started.UnixNano()-int64(margin)
}

func (e *cacheEncoder) item(it *Item) {
	stat, flags := it.Stat, byte(0)
	if e.racy(stat) {
		stat.Ctime = 0
	}
	if it.Taken {
		flags |= cachedTaken
	}
	if it.Listed {
		flags |= cachedListed
	}
	if stat.Linked {
		flags |= cachedLinked
	}
	out := append(binary.AppendUvarint(e.out, uint64(len(it.Path))), it.Path...)
	out = appendID(append(out, flags, it.Mark), it.ID)
	out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(stat.Mode)), uint64(stat.Size))
	out = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(out, uint64(stat.Mtime)), uint64(stat.Ctime))
	e.out = binary.AppendUvarint(binary.AppendUvarint(out, stat.Ino), uint64(len(it.Items)))
	for i := range it.Items {
		e.item(&it.Items[i])
	}
}

// LoadCache reads a stat cache. One that is absent or damaged is empty.
func LoadCache(path string) *Item {
	data, _ := state.Read(path)
	in, root := decoder{data: data}, new(Item)
	if in.item(root); in.failed {
		return new(Item)
	}
	return root
}

func (d *decoder) item(it *Item) {
	it.Path = d.text(d.number())
	flags := d.byte()
	it.Taken, it.Listed, it.Mark = flags&cachedTaken != 0, flags&cachedListed != 0, d.byte()
	d.id(&it.ID)
	it.Stat = Stat{
		Mode: uint32(d.number()), Linked: flags&cachedLinked != 0,
		Size: int64(d.number()), Mtime: int64(d.fixed()), Ctime: int64(d.fixed()), Ino: d.number(),
	}
	count := d.number()
	if d.failed = d.failed || count > uint64(len(d.data)); d.failed || count == 0 {
		return
	}
	it.Items = make([]Item, count)
	for i := range it.Items {
		d.item(&it.Items[i])
	}
}
