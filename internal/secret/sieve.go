package secret

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"strings"
	"sync"
)

// A contentRule recognises one kind of secret. The sieve looks for its mark, a short fixed text, and match then
// examines the text around it.
type contentRule struct {
	mark    string
	anyCase bool
	// match looks around the mark at text[start:end], and adds what it finds to s.
	match func(s *search, start, end int)
}

// A sieve finds hundreds of marks in one pass, by reading text as pairs of bytes.
//
// The rules are divided into 32 groups. A mark starts either at the start of a pair or in its middle, so each
// group has two bits. For every pair there are three sets of bits: the groups whose marks can have it as their
// first, second and third pair. A mark can start only where three pairs in a row agree on a bit, and in most text
// that is rare.
type sieve struct {
	pairs [1 << 12]pairBits
	// byStart indexes the rules by the first pair of their marks.
	byStart [1 << 12][]*contentRule
}

// pairBits are the three sets of a pair. The fourth word is spare: it makes the size a power of two.
type pairBits [4]uint64

const sieveGroups = 32

// builtInSieve takes less than a millisecond to make, so even a trip that reads one file can afford it.
var builtInSieve = sync.OnceValue(func() *sieve {
	return newSieve(slices.Concat(keyRules(), tokenRules(), serviceRules(), passwordRules(), loginRules(), documentRules(), encodedRules()))
})

func newSieve(rules []contentRule) *sieve {
	// A short mark lets much text through for its whole group, so marks of one length stay together.
	slices.SortStableFunc(rules, func(a, b contentRule) int {
		return cmp.Or(min(len(a.mark), 6)-min(len(b.mark), 6), a.share()-b.share(), strings.Compare(a.mark, b.mark))
	})
	total := 0
	for _, rule := range rules {
		total += rule.share()
	}
	s := new(sieve)
	var anyPair [3]uint64
	used := 0
	for i := range rules {
		rule := &rules[i]
		group := used * sieveGroups / total
		used += rule.share()
		for pair := range rule.pairsAt(0) {
			s.byStart[pair] = append(s.byStart[pair], rule)
		}
		for shift := range 2 {
			bit := uint64(1) << (sieveGroups*shift + group)
			for place := range anyPair {
				if 2*place-shift >= len(rule.mark) {
					anyPair[place] |= bit
					continue
				}
				for pair := range rule.pairsAt(2*place - shift) {
					s.pairs[pair][place] |= bit
				}
			}
		}
	}
	for pair := range s.pairs {
		for place, bits := range anyPair {
			s.pairs[pair][place] |= bits
		}
	}
	return s
}

// share returns how large a share of the groups a rule needs. Short marks need more, and so do words, whose pairs
// are common in text.
func (rule contentRule) share() int {
	share := [...]int{2: 28, 3: 7, 4: 2, 5: 1, 6: 1}[min(len(rule.mark), 6)]
	if rule.anyCase {
		return share + 3
	}
	return share
}

// codesAt returns the set of codes that the mark allows at an offset. A byte's code is its low six bits.
func (rule contentRule) codesAt(offset int) uint64 {
	if offset < 0 || offset >= len(rule.mark) {
		return ^uint64(0)
	}
	c := rule.mark[offset]
	if rule.anyCase && letter.has(c) {
		return 1<<(c&63) | 1<<(c&63^0x20)
	}
	return 1 << (c & 63)
}

// pairsAt yields the codes of the pairs that the mark allows at an offset.
func (rule contentRule) pairsAt(offset int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for left := range eachBit(rule.codesAt(offset)) {
			for right := range eachBit(rule.codesAt(offset + 1)) {
				if !yield(left | right<<6) {
					return
				}
			}
		}
	}
}

// pairCodes turns each two bytes of word into twelve bits.
func pairCodes(word uint64) uint64 { return word&0x003f003f003f003f | word>>2&0x0fc00fc00fc00fc0 }

// run calls the match of every rule whose mark starts in text[from:to].
func (v *sieve) run(s *search, from, to int) {
	// A mark is noticed only at its third pair, so the last blocks are read from a copy with padding after it.
	var tail [2 * block]byte
	whole := from + (to-from)/block*block
	copy(tail[:], s.text[whole:])
	var open openMarks
	v.sift(s, s.text[from:whole], from, to, &open)
	v.sift(s, tail[:], whole, to, &open)
}

// block is how many bytes are read at a time.
const block = 8

// openMarks holds the groups whose marks may have started one pair and two pairs ago.
type openMarks struct{ one, two uint64 }

// sift tries the marks in blocks, a whole number of blocks that starts at offset in the text.
func (v *sieve) sift(s *search, blocks []byte, offset, to int, open *openMarks) {
	for at := v.skip(blocks, 0, open); at < len(blocks); at = v.skip(blocks, at+block, open) {
		codes := pairCodes(binary.LittleEndian.Uint64(blocks[at:]))
		for i := 0; i < block; i += 2 {
			pair := &v.pairs[codes&0xfff]
			hits := open.two & pair[2]
			open.two = open.one & pair[1]
			open.one = pair[0]
			codes >>= 16
			start := offset + at + i - 4
			if uint32(hits) != 0 && start < to {
				v.try(s, start)
			}
			if hits>>sieveGroups != 0 && start+1 < to {
				v.try(s, start+1)
			}
		}
	}
}

// skip passes over the blocks that complete no mark. Nearly all of a search's time is spent here.
func (v *sieve) skip(blocks []byte, at int, open *openMarks) int {
	one, two := open.one, open.two
	for ; at+block <= len(blocks); at += block {
		codes := pairCodes(binary.LittleEndian.Uint64(blocks[at : at+block]))
		a := &v.pairs[codes&0xfff]
		b := &v.pairs[codes>>16&0xfff]
		c := &v.pairs[codes>>32&0xfff]
		d := &v.pairs[codes>>48&0xfff]
		if two&a[2]|one&a[1]&b[2]|a[0]&b[1]&c[2]|b[0]&c[1]&d[2] != 0 {
			break
		}
		two = c[0] & d[1]
		one = d[0]
	}
	*open = openMarks{one, two}
	return at
}

// try compares the text at an offset with each mark that has the same first pair, and runs the rules that match.
func (v *sieve) try(s *search, at int) {
	rest := s.text[at:]
	if len(rest) < 2 {
		return
	}
	for _, rule := range v.byStart[int(rest[0]&63)|int(rest[1]&63)<<6] {
		last := len(rule.mark) - 1
		if last >= len(rest) || (rest[last]^rule.mark[last])&^0x20 != 0 {
			continue
		}
		if rule.anyCase && startsWithFold(rest, rule.mark) || startsWith(rest, rule.mark) {
			rule.match(s, at, at+len(rule.mark))
		}
	}
}

// eachBit yields the positions of the bits that are set.
func eachBit(set uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for set != 0 && yield(bits.TrailingZeros64(set)) {
			set &= set - 1
		}
	}
}
