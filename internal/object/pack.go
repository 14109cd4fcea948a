package object

import (
	"io"
	"math"
	"os"
	"slices"
	"sync"
)

// A pack gives random access to the entries of a pack file.
type pack struct {
	name   string
	file   *os.File
	size   int64
	hash   Hash
	index  packIndex
	mapped []byte
	pool   *bodyPool
	bases  *baseCache
}

// openEntry returns an entry's header and an inflater at the start of its data.
func (p *pack) openEntry(offset int64) (entryHeader, *inflater, error) {
	z := borrowInflater(io.NewSectionReader(p.file, offset, math.MaxInt64-offset))
	header, err := readEntryHeader(z.source, offset, p.hash)
	if err == nil {
		err = z.start()
	}
	if err != nil {
		z.release()
		return header, nil, err
	}
	return header, z, nil
}

// expand returns the content of the entry at offset: on its own, or if it is
// a delta, applied to base.
func (p *pack) expand(offset int64, base *body) (*body, error) {
	header, z, err := p.openEntry(offset)
	if err != nil {
		return nil, err
	}
	defer z.release()
	if header.isDelta() && header.size > inMemory {
		return applyDelta(base, io.LimitReader(z, header.size), p.pool)
	}
	inflated, err := z.all(header.size, p.pool)
	if err != nil || !header.isDelta() {
		return inflated, err
	}
	defer p.pool.recycle(inflated)
	return applyDelta(base, inflated.section(0, inflated.size), p.pool)
}

// open returns a reader of the object at offset. A large object is streamed. A delta is resolved first, and a
// small object is inflated at once, which is faster.
func (p *pack) open(offset int64) (*Reader, error) {
	header, z, err := p.openEntry(offset)
	if err != nil {
		return nil, err
	}
	if !header.isDelta() && header.size > inMemory/4 {
		return &Reader{Kind: header.kind, Size: header.size, source: z, release: z.release}, nil
	}
	kind := header.kind
	var content *body
	if header.isDelta() {
		kind, content, err = p.resolve(offset)
	} else {
		content, err = z.all(header.size, p.pool)
	}
	z.release()
	if err != nil {
		return nil, err
	}
	return &Reader{Kind: kind, Size: content.size, source: content.section(0, content.size), release: content.release}, nil
}

// Open reads an object from this pack alone.
func (p *pack) Open(id ID) (*Reader, error) {
	offset, found := p.index.find(id)
	if !found {
		return nil, ErrMissing
	}
	r, err := p.open(offset)
	if err != nil {
		return nil, err
	}
	return NewReader(id, r.Kind, r.Size, r.source, r.release), nil
}

// resolve follows a chain of deltas down to a whole or cached object, then
// applies them from there.
func (p *pack) resolve(offset int64) (kind Kind, content *body, err error) {
	var chain []int64
	for {
		if kind, content = p.bases.get(p, offset); content != nil {
			break
		}
		header, z, err := p.openEntry(offset)
		if err != nil {
			return 0, nil, err
		}
		z.release()
		chain = append(chain, offset)
		if !header.isDelta() {
			kind = header.kind
			break
		}
		found := true
		offset = header.baseOffset
		if header.kind == idDelta {
			offset, found = p.index.find(header.baseID)
		}
		if !found || len(chain) > maxDeltaDepth {
			return 0, nil, corrupt("a delta has no base")
		}
	}
	for _, offset := range slices.Backward(chain) {
		next, err := p.expand(offset, content)
		if content != nil {
			content.release()
		}
		if err != nil {
			return 0, nil, err
		}
		content = next
		p.bases.put(p, offset, kind, content)
	}
	return kind, content, nil
}

// baseCache keeps recent small objects, since deltas share their bases.
type baseCache struct {
	mu      sync.Mutex
	objects map[baseKey]cachedBase
	bytes   int64
}

type baseKey struct {
	pack   *pack
	offset int64
}

type cachedBase struct {
	kind    Kind
	content *body
}

const baseCacheLimit = 24 << 20

func (c *baseCache) get(p *pack, offset int64) (Kind, *body) {
	c.mu.Lock()
	defer c.mu.Unlock()
	hit := c.objects[baseKey{p, offset}]
	return hit.kind, hit.content
}

func (c *baseCache) put(p *pack, offset int64, kind Kind, content *body) {
	if content.size > inMemory {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.objects == nil || c.bytes > baseCacheLimit {
		c.objects = map[baseKey]cachedBase{}
		c.bytes = 0
	}
	c.objects[baseKey{p, offset}] = cachedBase{kind, content}
	c.bytes += content.size + 128
}
