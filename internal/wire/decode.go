package wire

import (
	"bytes"
	"encoding/gob"
	"sync"
)

// A gob is the definitions of its types, and then the value. For a small value, nearly all the work of
// decoding goes into the definitions. So a decoder that has read them is kept for the next gob that has the same ones.

const (
	// MaxSmallGob is the size up to which Decode is quicker than a new decoder.
	MaxSmallGob = 32 << 10
	// A peer chooses the definitions, so these bound the memory that it can have kept.
	mostDefinitions = 64
	mostUses        = 100
)

// A primedDecoder has read some definitions, and one value or more.
type primedDecoder struct {
	input   bytes.Reader
	decoder *gob.Decoder
	uses    int
}

// primed has a pool of decoders for each set of definitions.
var primed = struct {
	sync.Mutex
	pools map[string]*sync.Pool
}{pools: map[string]*sync.Pool{}}

// Decode reads a whole gob into the value that into points to.
func Decode(data []byte, into any) error {
	split := valueOffset(data)
	pool := poolFor(data[:split], len(data))
	if pool == nil {
		return gob.NewDecoder(bytes.NewReader(data)).Decode(into)
	}
	d, isPrimed := pool.Get().(*primedDecoder)
	if !isPrimed || d.decode(data[split:], into) != nil {
		d = new(primedDecoder)
		d.decoder = gob.NewDecoder(&d.input)
		if err := d.decode(data, into); err != nil {
			return err
		}
	}
	// With input left over, the last part was not the value.
	if d.uses < mostUses && d.input.Len() == 0 {
		pool.Put(d)
	}
	return nil
}

func (d *primedDecoder) decode(data []byte, into any) error {
	d.uses++
	d.input.Reset(data)
	return d.decoder.Decode(into)
}

// poolFor returns nil for a gob whose decoder is not to be kept.
func poolFor(definitions []byte, size int) *sync.Pool {
	if len(definitions) == 0 || size > MaxSmallGob {
		return nil
	}
	primed.Lock()
	defer primed.Unlock()
	pool := primed.pools[string(definitions)]
	if pool == nil && len(primed.pools) < mostDefinitions {
		pool = new(sync.Pool)
		primed.pools[string(definitions)] = pool
	}
	return pool
}

// valueOffset returns where the last of a gob's parts starts, which is its value. Each part starts with its length.
func valueOffset(data []byte) (offset int) {
	for offset < len(data) {
		rest := data[offset:]
		// A length under 128 is one byte. A greater one is a negated count of bytes, and then those.
		header, length := 1, int(rest[0])
		if length >= 0x80 {
			header += 0x100 - length
			if header > 3 || header > len(rest) {
				return 0
			}
			length = 0
			for _, digit := range rest[1:header] {
				length = length<<8 | int(digit)
			}
		}
		if header+length >= len(rest) {
			break
		}
		offset += header + length
	}
	return offset
}
