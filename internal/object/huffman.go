package object

import (
	"math/bits"
	"sync"
)

const (
	maxCodeLength = 15
	// tableBits is the length up to which a code is found in one look-up.
	tableBits = 11

	maxLiteralCodes, maxDistanceCodes = 288, 32
)

// A meaning is what a code word stands for, packed into 32 bits. From the top they are: 16 bits of value, 4 of
// kind, 4 that count the extra bits to add to the value, and 8 for the length of the code word. Zero marks an
// unused code word.
type meaning uint32

const (
	isLiteral meaning = 1 << (12 + iota)
	isNumber          // a length or a distance
	isEnd
)

func (m meaning) length() uint { return uint(m & 15) }
func (m meaning) extra() uint  { return uint(m >> 8 & 15) }
func (m meaning) value() int   { return int(m >> 16) }

// A code is a canonical Huffman code, as RFC 1951 has them.
type code struct {
	table [1 << tableBits]meaning
	// count has the number of codes of each length, and sorted their meanings in order.
	count  [maxCodeLength + 1]int
	sorted [maxLiteralCodes]meaning
}

// build makes the code in which each of meanings has a code word of the given length. It reports false if no such
// code exists.
func (c *code) build(lengths []uint8, meanings []meaning) bool {
	clear(c.count[:])
	for _, length := range lengths {
		c.count[length&15]++
	}
	var next [maxCodeLength + 1]int
	used, unused := 0, 1
	for length := 1; length <= maxCodeLength; length++ {
		next[length] = used
		used += c.count[length]
		unused = unused*2 - c.count[length]
	}
	// As in zlib, only an empty code or a single one-bit code word may leave code words unused.
	if unused < 0 || unused > 0 && used != c.count[1] {
		return false
	}
	for symbol, length := range lengths {
		if length > 0 {
			c.sorted[next[length&15]] = meanings[symbol] | meaning(length)
			next[length&15]++
		}
	}
	// Doubling the table repeats each shorter code for both values of the next bit.
	c.table[0] = 0
	word, rest := uint16(0), c.sorted[:]
	for length := 1; length <= tableBits; length++ {
		copy(c.table[1<<(length-1):], c.table[:1<<(length-1)])
		for _, m := range rest[:c.count[length]] {
			c.table[bits.Reverse16(word)>>(16-length)] = m
			word++
		}
		word = word << 1
		rest = rest[c.count[length]:]
	}
	return true
}

// find returns the meaning of the code in the low bits of input.
func (c *code) find(input uint64) meaning {
	if m := c.table[input&(1<<tableBits-1)]; m != 0 {
		return m
	}
	return c.findLong(input)
}

func (c *code) findLong(input uint64) meaning {
	first, index := 0, 0
	reversed := int(bits.Reverse16(uint16(input)))
	for length := 1; length <= maxCodeLength; length++ {
		if rank := reversed>>(16-length) - first; rank < c.count[length] {
			return c.sorted[index+rank]
		}
		first = (first + c.count[length]) << 1
		index = index + c.count[length]
	}
	return 0
}

// alphabets are the meanings of RFC 1951's symbols, and its fixed codes.
type alphabets struct {
	literals                      [maxLiteralCodes]meaning
	distances                     [maxDistanceCodes]meaning
	fixedLiterals, fixedDistances code
}

var alphabet = sync.OnceValue(func() *alphabets {
	a := new(alphabets)
	for symbol := range meaning(256) {
		a.literals[symbol] = symbol<<16 | isLiteral
	}
	// Numbers come in groups, of which each has one more extra bit than the last.
	numbers := func(into []meaning, value, group int) {
		for i := range into {
			extra := max(i/group-1, 0)
			into[i] = meaning(value<<16|extra<<8) | isNumber
			value += 1 << extra
		}
	}
	a.literals[256] = isEnd
	a.literals[285] = 258<<16 | isNumber
	numbers(a.literals[257:285], 3, 4)
	numbers(a.distances[:30], 1, 2)
	var lengths []uint8
	for _, run := range [][2]uint8{{144, 8}, {112, 9}, {24, 7}, {8, 8}, {32, 5}} {
		for range run[0] {
			lengths = append(lengths, run[1])
		}
	}
	a.fixedLiterals.build(lengths[:maxLiteralCodes], a.literals[:])
	a.fixedDistances.build(lengths[maxLiteralCodes:], a.distances[:])
	return a
})
