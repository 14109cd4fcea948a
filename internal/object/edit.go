package object

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// An edit is a delta that reads its base once, from start to end. So the base can be any stream, such as a
// compressed object or another edit, and nothing is unpacked to disk first, as it must be for git's deltas.
//
// It is a series of steps. Each has three unsigned varints: how many bytes of the base to skip, how many to copy,
// and how many new bytes follow. It ends when the content has its size, which the reader must know.

// Large is the size from which a blob is worth an edit.
const Large = 4 << 20

// ErrUnlike is the error for content that shares too little with its base to be worth an edit.
var ErrUnlike = errors.New("the content is too unlike its base")

const (
	// minMatch is the shortest run of equal bytes that ends a difference.
	minMatch = 512
	// After a difference, a match is sought in the next firstWindow bytes of both sides, and then in ever more, up to lastWindow.
	firstWindow = 16 << 10
	lastWindow  = 16 << 20
	// stride is how many bytes are compared at a time while both sides agree.
	stride = 256 << 10
)

// maxEditSize bounds an edit that makes size bytes.
func maxEditSize(size int64) int64 { return size / 2 }

// A peeker shows the next bytes of a stream. After a failure it shows no more, and keeps the error.
type peeker struct {
	from         io.Reader
	unread       int64
	buffer, next []byte
	err          error
}

// peek returns the next n bytes, or all that are left.
func (l *peeker) peek(n int) []byte {
	if len(l.next) < n && l.unread > 0 && l.err == nil {
		if room := n + stride; len(l.buffer) < room {
			l.buffer = make([]byte, room)
		}
		kept := copy(l.buffer, l.next)
		more := int(min(int64(n+stride-kept), l.unread))
		read, err := io.ReadFull(l.from, l.buffer[kept:kept+more])
		l.unread -= int64(read)
		l.next = l.buffer[:kept+read]
		l.err = noEOF(err)
	}
	return l.next[:min(n, len(l.next))]
}

func (l *peeker) skip(n int) { l.next = l.next[n:] }

// writeEdit writes the edit that makes content out of base. It holds at most lastWindow bytes of each.
func writeEdit(w io.Writer, base io.Reader, baseSize int64, content io.Reader, size int64) error {
	out, room := bufio.NewWriter(w), maxEditSize(size)
	old, now := &peeker{from: base, unread: baseSize}, &peeker{from: content, unread: size}
	for skipped := 0; len(now.peek(1)) > 0; {
		copied := skipEqual(old, now)
		dropped, inserted, found := realign(old, now)
		if old.err != nil || now.err != nil {
			break
		}
		if found && copied == 0 && inserted == 0 {
			old.skip(dropped)
			skipped += dropped
			continue
		}
		step := binary.AppendUvarint(nil, uint64(skipped))
		step = binary.AppendUvarint(step, uint64(copied))
		step = binary.AppendUvarint(step, uint64(inserted))
		room -= int64(len(step) + inserted)
		if !found || room < 0 {
			return ErrUnlike
		}
		_, _ = out.Write(step) // the next write has its error
		if _, err := out.Write(now.peek(inserted)); err != nil {
			return err
		}
		now.skip(inserted)
		old.skip(dropped)
		skipped = dropped
	}
	return errors.Join(old.err, now.err, out.Flush())
}

// skipEqual passes over the bytes that both sides have next, and counts them.
func skipEqual(old, now *peeker) (count int64) {
	for {
		n := commonPrefix(old.peek(stride), now.peek(stride))
		old.skip(n)
		now.skip(n)
		count += int64(n)
		if n < stride {
			return count
		}
	}
}

func commonPrefix(a, b []byte) (n int) {
	const chunk = 256
	limit := min(len(a), len(b))
	for n+chunk <= limit && bytes.Equal(a[n:n+chunk], b[n:n+chunk]) {
		n += chunk
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// realign returns how many bytes of each side come before they agree again, or before the content or the base ends.
func realign(old, now *peeker) (dropped, inserted int, found bool) {
	for window := firstWindow; ; window *= 4 {
		a, b := old.peek(window), now.peek(window)
		if i, j, ok := findMatch(a, b); ok {
			return i, j, true
		}
		baseEnds, contentEnds := len(a) < window, len(b) < window
		if len(a) < minMatch || len(b) < minMatch || window == lastWindow || baseEnds && contentEnds {
			return len(a), len(b), baseEnds || contentEnds
		}
	}
}

// findMatch returns where a run of at least minMatch equal bytes starts in a and in b. It takes the
// shift of the longest run, since short ones, such as of zeros, are often equal by chance.
func findMatch(a, b []byte) (i, j int, found bool) {
	const span = 128
	fingerprint := func(p []byte) uint64 {
		word := binary.LittleEndian.Uint64
		return word(p)*0x9e3779b97f4a7c15 + word(p[24:])*0xc2b2ae3d27d4eb4f +
			word(p[56:])*0x165667b19e3779f9 + word(p[span-8:])*0xd6e8feb86659fd93
	}
	starts := map[uint64]int{}
	// The filter spares most positions of b a look-up in the map.
	var filter [1 << 12]uint64
	for at, step := 0, max(span, len(a)>>13); at+span <= len(a); at += step {
		key := fingerprint(a[at:])
		if _, known := starts[key]; !known {
			starts[key] = at
			filter[key>>52] |= 1 << (key >> 46 & 63)
		}
	}
	longest := minMatch - 1
	for at := 0; at+span <= len(b); at++ {
		key := fingerprint(b[at:])
		if filter[key>>52]&(1<<(key>>46&63)) == 0 {
			continue
		}
		if start, known := starts[key]; known {
			n := commonPrefix(a[start:], b[at:])
			if n > longest {
				longest = n
				i = start
				j = at
			}
			at += n
		}
	}
	if longest < minMatch {
		return 0, 0, false
	}
	// The first run with that shift may come before the longest.
	back := min(i, j)
	i -= back
	j -= back
	for n := 0; n < minMatch; {
		if n = commonPrefix(a[i:min(i+minMatch, len(a))], b[j:]); n < minMatch {
			i += n + 1
			j += n + 1
		}
	}
	return i, j, true
}

// An editReader reads the content that an edit makes of its base. The edit is not trusted.
type editReader struct {
	base io.Reader
	edit *bufio.Reader
	// copying and inserting are what is left of the current step.
	copying, inserting int64
}

func (e *editReader) Read(p []byte) (n int, err error) {
	if e.copying == 0 && e.inserting == 0 {
		err = e.nextStep()
	}
	switch {
	case err != nil:
	case e.copying > 0:
		n, err = io.ReadFull(e.base, p[:min(int64(len(p)), e.copying)])
		e.copying -= int64(n)
	default:
		n, err = io.ReadFull(e.edit, p[:min(int64(len(p)), e.inserting)])
		e.inserting -= int64(n)
	}
	if errors.Is(noEOF(err), io.ErrUnexpectedEOF) {
		err = corrupt("an edit does not fit its base")
	}
	return n, err
}

func (e *editReader) nextStep() error {
	var counts [3]int64
	for i := range counts {
		ahead, err := e.edit.Peek(binary.MaxVarintLen64)
		if err != nil && err != io.EOF {
			return err
		}
		count, n := binary.Uvarint(ahead)
		if n <= 0 || count > math.MaxInt64 {
			return corrupt("an edit is cut short, or overflows")
		}
		_, _ = e.edit.Discard(n)
		counts[i] = int64(count)
	}
	e.copying = counts[1]
	e.inserting = counts[2]
	if e.copying == 0 && e.inserting == 0 {
		return corrupt("a step of an edit makes nothing")
	}
	return copyExactly(io.Discard, e.base, counts[0])
}
