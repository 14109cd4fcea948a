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

// A contentRule knows one kind of secret by a mark and what stands around it.
type contentRule struct {
	mark    string
	anyCase bool
	// match looks around the mark at text[start:end], and adds what it finds to s.
	match func(s *search, start, end int)
}

// A sieve finds hundreds of marks in one pass, by reading text as pairs of bytes.
//
// The rules are dealt into 32 groups. A mark starts either with a pair or in the middle of one, so each group has two bits.
// For every pair there are three sets of bits: the groups whose marks can have it as their first, second and third pair.
// A mark may start only where three pairs in a row agree on a bit, and in most text that is rare.
type sieve struct {
	first, second, third [1 << 12]uint64
	groups               [sieveGroups][]contentRule
}

const sieveGroups = 32

// builtInSieve takes a fraction of a millisecond to make, so even a trip that reads one file can afford it.
var builtInSieve = sync.OnceValue(func() *sieve {
	return newSieve(slices.Concat(keyRules(), tokenRules(), serviceRules(), passwordRules(), loginRules(), encodedRules()))
})

func newSieve(rules []contentRule) *sieve {
	// A short mark lets much text through for its whole group. So marks of one length stay together, and short ones get more room.
	slices.SortStableFunc(rules, func(a, b contentRule) int {
		return cmp.Or(min(len(a.mark), 6)-min(len(b.mark), 6), strings.Compare(a.mark, b.mark))
	})
	room := func(rule contentRule) int { return [...]int{2: 30, 3: 10, 4: 3, 5: 2, 6: 1}[min(len(rule.mark), 6)] }
	total := 0
	for _, rule := range rules {
		total += room(rule)
	}
	s := new(sieve)
	tables := [3]*[1 << 12]uint64{&s.first, &s.second, &s.third}
	var anyPair [3]uint64
	used := 0
	for _, rule := range rules {
		group := used * sieveGroups / total
		used += room(rule)
		s.groups[group] = append(s.groups[group], rule)
		for shift := range 2 {
			bit := uint64(1) << (2*group + shift)
			for i, table := range tables {
				if at := 2*i - shift; at < len(rule.mark) {
					admit(table, rule.codesAt(at), rule.codesAt(at+1), bit)
				} else {
					anyPair[i] |= bit
				}
			}
		}
	}
	for i, table := range tables {
		for pair := range table {
			table[pair] |= anyPair[i]
		}
	}
	return s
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

func admit(table *[1 << 12]uint64, left, right, bit uint64) {
	for l := range eachBit(left) {
		for r := range eachBit(right) {
			table[l|r<<6] |= bit
		}
	}
}

// pairCodes turns each two bytes of word into twelve bits.
func pairCodes(word uint64) uint64 { return word&0x003f003f003f003f | word>>2&0x0fc00fc00fc00fc0 }

// run calls the match of every rule whose mark starts in text[from:to].
func (v *sieve) run(s *search, from, to int) {
	text := s.text
	at := from
	for ; at < to; at += 8 {
		var here, next uint64
		if at+16 <= len(text) {
			at = v.skip(text, at, min(to, len(text)-15))
			here = binary.LittleEndian.Uint64(text[at:])
			next = binary.LittleEndian.Uint64(text[at+8:])
		} else {
			var tail [16]byte
			copy(tail[:], text[at:])
			here = binary.LittleEndian.Uint64(tail[:])
			next = binary.LittleEndian.Uint64(tail[8:])
		}
		here = pairCodes(here)
		next = pairCodes(next)
		for pair := at; pair < at+8; pair += 2 {
			if hits := v.first[here&0xfff] & v.second[here>>16&0xfff] & v.third[here>>32&0xfff]; hits != 0 {
				v.try(s, pair, to, hits)
			}
			here = here>>16 | next<<48
			next >>= 16
		}
	}
}

// skip passes over blocks of eight bytes in which no mark starts. It returns the start of a block before end.
func (v *sieve) skip(text []byte, at, end int) int {
	here := pairCodes(binary.LittleEndian.Uint64(text[at:]))
	for ; at+8 < end; at += 8 {
		next := pairCodes(binary.LittleEndian.Uint64(text[at+8 : at+16]))
		b, c, d := here>>16&0xfff, here>>32&0xfff, here>>48&0xfff
		e, f := next&0xfff, next>>16&0xfff
		if v.first[here&0xfff]&v.second[b]&v.third[c]|v.first[b]&v.second[c]&v.third[d]|
			v.first[c]&v.second[d]&v.third[e]|v.first[d]&v.second[e]&v.third[f] != 0 {
			break
		}
		here = next
	}
	return at
}

// try compares the marks of the groups in hits with the text at a pair.
func (v *sieve) try(s *search, pair, to int, hits uint64) {
	for bit := range eachBit(hits) {
		at := pair + bit%2
		if at >= to || at+1 >= len(s.text) {
			continue
		}
		rest := s.text[at:]
		group := v.groups[bit/2]
		for i := range group {
			rule := &group[i]
			if ((rule.mark[0]^rest[0])|(rule.mark[1]^rest[1]))&^0x20 != 0 {
				continue
			}
			if startsWith(rest, rule.mark) || rule.anyCase && startsWithFold(rest, rule.mark) {
				rule.match(s, at, at+len(rule.mark))
			}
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
