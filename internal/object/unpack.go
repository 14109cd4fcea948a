package object

import (
	"bufio"
	"encoding/binary"
	"io"
)

// An unpacker inflates a pack's entry into memory. It has all the output at hand, so it needs no window of its own
// and is twice as fast as a streaming reader. That matters because inflating is the one step of a first trip that
// cannot run in parallel.
//
// It reads up to lookahead bytes past the data. In a pack, checksums always fill those bytes.
type unpacker struct {
	source *bufio.Reader
	// in is what source has buffered. The bytes before next have been consumed or loaded into bits.
	in   []byte
	next int
	// bits has count bits of input, and above them zeros or the bits that follow.
	bits                uint64
	count               uint
	literals, distances code
}

const lookahead = 16

var errDeflate = corrupt("an object is not deflated data of the size that its header says")

// unpack inflates the next deflate stream in source into out. The stream must fill out exactly.
func (u *unpacker) unpack(out []byte, source *bufio.Reader) error {
	u.source = source
	u.in = nil
	u.next = 0
	u.bits = 0
	u.count = 0
	filled := 0
	for last := false; !last; {
		err := u.refill()
		if err != nil {
			return err
		}
		last = u.take(1) == 1
		switch u.take(2) {
		case 0:
			filled, err = u.stored(out, filled)
		case 1:
			filled, err = u.block(out, filled, &alphabet().fixedLiterals, &alphabet().fixedDistances)
		case 2:
			if err = u.readCodes(); err == nil {
				filled, err = u.block(out, filled, &u.literals, &u.distances)
			}
		default:
			err = errDeflate
		}
		if err != nil {
			return err
		}
	}
	u.giveBack()
	if filled != len(out) {
		return errDeflate
	}
	return nil
}

// giveBack advances source past the bytes that were consumed, and leaves it the whole bytes that were only loaded.
func (u *unpacker) giveBack() {
	_, _ = u.source.Discard(u.next - int(u.count/8))
	u.in = nil
	u.next = 0
	u.count = u.count % 8
	u.bits &= 1<<u.count - 1
}

// refill makes count at least 56.
func (u *unpacker) refill() error {
	if u.next+8 > len(u.in) {
		u.giveBack()
		if _, err := u.source.Peek(lookahead); err != nil {
			return noEOF(err)
		}
		u.in, _ = u.source.Peek(u.source.Buffered())
	}
	u.bits |= binary.LittleEndian.Uint64(u.in[u.next:]) << u.count
	u.next += int((63 - u.count) / 8)
	u.count |= 56
	return nil
}

func (u *unpacker) take(count uint) int {
	value := int(u.bits & (1<<count - 1))
	u.bits >>= count
	u.count -= count
	return value
}

func (u *unpacker) stored(out []byte, filled int) (int, error) {
	u.take(u.count % 8)
	size := u.take(16)
	if u.take(16) != size^0xffff || size > len(out)-filled {
		return 0, errDeflate
	}
	u.giveBack()
	_, err := io.ReadFull(u.source, out[filled:filled+size])
	return filled + size, noEOF(err)
}

// readCodes reads a block's literal and distance codes, whose lengths are themselves encoded with a third code.
func (u *unpacker) readCodes() error {
	literals := u.take(5) + 257
	distances := u.take(5) + 1
	given := u.take(4) + 4
	var lengths [maxLiteralCodes + maxDistanceCodes]uint8
	order := [...]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	for _, symbol := range order[:given] {
		if err := u.refill(); err != nil {
			return err
		}
		lengths[symbol] = uint8(u.take(3))
	}
	meanings := alphabet()
	if literals > 286 || distances > 30 || !u.literals.build(lengths[:len(order)], meanings.literals[:]) {
		return errDeflate
	}
	for i := 0; i < literals+distances; {
		if err := u.refill(); err != nil {
			return err
		}
		m := u.literals.find(u.bits)
		u.take(m.length())
		length, repeat := uint8(0), 1
		switch symbol := m.value(); {
		case m == 0 || symbol == 16 && i == 0:
			return errDeflate
		case symbol == 16:
			length = lengths[i-1]
			repeat = 3 + u.take(2)
		case symbol == 17:
			repeat = 3 + u.take(3)
		case symbol == 18:
			repeat = 11 + u.take(7)
		default:
			length = uint8(symbol)
		}
		if i+repeat > literals+distances {
			return errDeflate
		}
		for range repeat {
			lengths[i] = length
			i++
		}
	}
	if !u.literals.build(lengths[:literals], meanings.literals[:]) ||
		!u.distances.build(lengths[literals:][:distances], meanings.distances[:]) {
		return errDeflate
	}
	return nil
}

// block inflates to the end of a block. Wherever fastLoop stops, it decodes one symbol with every check.
func (u *unpacker) block(out []byte, filled int, literals, distances *code) (int, error) {
	for {
		filled = u.fastLoop(out, filled, literals, distances)
		// A length and a distance take 48 bits at most.
		if err := u.refill(); err != nil {
			return 0, err
		}
		switch m, length := u.symbol(literals); {
		case m&isLiteral != 0 && filled < len(out):
			out[filled] = byte(m.value())
			filled++
		case m&isNumber != 0:
			m, distance := u.symbol(distances)
			if m&isNumber == 0 || distance > filled || length > len(out)-filled {
				return 0, errDeflate
			}
			for from, end := filled-distance, filled+length; filled < end; {
				filled += copy(out[filled:end], out[from:filled])
			}
		case m&isEnd != 0:
			return filled, nil
		default:
			return 0, errDeflate
		}
	}
}

func (u *unpacker) symbol(of *code) (m meaning, value int) {
	m = of.find(u.bits)
	u.take(m.length())
	return m, m.value() + u.take(m.extra())
}

// fastLoop inflates until it meets something unusual: a long code word, bad data, or the end of the block, of the
// buffered input or of out. It calls nothing and works on copies of the fields, so that all it needs stays in
// registers.
func (u *unpacker) fastLoop(out []byte, filled int, literals, distances *code) int {
	const mask, run, longest = 1<<tableBits - 1, 16, 258
	const matchBits = tableBits + 5 + tableBits + 13
	in := u.in
	next := u.next
	bits := u.bits
	count := u.count
	for next+8 <= len(in) && filled+longest+run <= len(out) {
		bits |= binary.LittleEndian.Uint64(in[next:next+8:next+8]) << (count & 63)
		next += int((63 - count) / 8)
		count |= 56
		m := literals.table[bits&mask]
		for m&isLiteral != 0 && count >= tableBits+matchBits {
			out[filled] = byte(m.value())
			filled++
			bits >>= m.length()
			count -= m.length()
			m = literals.table[bits&mask]
		}
		if m&isLiteral != 0 {
			out[filled] = byte(m.value())
			filled++
			bits >>= m.length()
			count -= m.length()
			continue
		}
		rest := bits >> m.length()
		length := m.value() + int(rest&(1<<m.extra()-1))
		rest >>= m.extra()
		d := distances.table[rest&mask]
		rest >>= d.length()
		from, end := filled-d.value()-int(rest&(1<<d.extra()-1)), filled+length
		if m&d&isNumber == 0 || from < 0 || end+run > len(out) {
			break
		}
		bits = rest >> d.extra()
		count = count - m.length() - m.extra() - d.length() - d.extra()
		if filled-from < run {
			for ; filled < end; from, filled = from+1, filled+1 {
				out[filled] = out[from]
			}
			continue
		}
		// Copying too much is faster than counting, and what follows overwrites it.
		for ; filled < end; from, filled = from+run, filled+run {
			*(*[run]byte)(out[filled : filled+run : filled+run]) = [run]byte(out[from : from+run : from+run])
		}
		filled = end
	}
	u.next = next
	u.bits = bits
	u.count = count
	return filled
}
