package state

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

const (
	// A key of up to inlineBytes fits in its identity.
	inlineBytes = 11
	longKey     = 0xff << 24
	wordTag     = (8 + 1) << 24 // of every eight-byte key

	leastSlots = 16
	slotBytes  = 16
)

// A slot holds the identity of a key, and a number. The zero slot is empty.
//
// An identity is a summary of a key, of fixed size. That of a short key holds the whole key: word has its first
// eight bytes, and tag has its length plus one, followed by its next three bytes. For a long key, word is a
// hash and tag is longKey plus the length, so two long keys may have the same identity.
type slot struct {
	word uint64
	tag  uint32
	// In a slot of the index, ref is the key's row. In a slot of [rowKeys], it is the offset of a long key in its
	// arena.
	ref uint32
}

func (s slot) long() bool { return s.tag >= longKey }

// index is a hash table from identities to rows, with linear probing. It holds
// no pointers. Its seeds are random, so no input can be prepared to collide.
type index struct {
	slots    []slot
	shift    uint8 // the top bits of a hash choose the slot, so growing writes in order
	count    int
	seed     uint64
	longSeed maphash.Seed
}

func newIndex() index {
	x := index{seed: rand.Uint64(), longSeed: maphash.MakeSeed()}
	x.resize(leastSlots)
	return x
}

// identify returns the identity of key.
func (x *index) identify(key []byte) slot {
	if len(key) > inlineBytes {
		return slot{word: maphash.Bytes(x.longSeed, key), tag: longKey | uint32(len(key))}
	}
	var padded [16]byte
	copy(padded[:], key)
	return identifyShort(padded[:], len(key))
}

// identifyShort returns the identity of the first n bytes of b, which has at least 12.
func identifyShort(b []byte, n int) slot {
	word := binary.BigEndian.Uint64(b) &^ (^uint64(0) >> (8 * uint(n)))
	tail := binary.BigEndian.Uint32(b[8:]) >> 8 &^ (0xffffff >> (8 * uint(max(n, 8)-8)))
	return slot{word: word, tag: uint32(n+1)<<24 | tail}
}

// appendShort appends the key whose identity is s.
func appendShort(dst []byte, s slot) []byte {
	end := len(dst) + int(s.tag>>24) - 1
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, s.word), s.tag<<8)[:end]
}

// home returns the slot at which the search for an identity starts.
func (x *index) home(s slot) uint {
	hi, lo := bits.Mul64(s.word^x.seed, 0x9e3779b97f4a7c15)
	return uint((hi ^ lo ^ uint64(s.tag)) * 0xd6e8feb86659fd93 >> (x.shift & 63))
}

// probe returns the first slot from i on that has the identity of s, or is empty.
func (x *index) probe(s slot, i uint) uint {
	for mask := uint(len(x.slots) - 1); ; i++ {
		if at := &x.slots[i&mask]; at.word == s.word && at.tag == s.tag || at.tag == 0 {
			return i & mask
		}
	}
}

// reserve makes room for n more keys. It may move every slot.
func (x *index) reserve(n int) {
	size := len(x.slots)
	for (x.count+n)*8 > size*5 {
		size *= 2
	}
	if size > len(x.slots) {
		x.resize(size)
	}
}

func (x *index) resize(size int) {
	old := x.slots
	x.slots, x.shift = make([]slot, size), uint8(bits.LeadingZeros64(uint64(size))+1)
	preferHugePages(x.slots)
	mask := uint(size - 1)
	for _, s := range old {
		if s.tag != 0 {
			i := x.home(s)
			for x.slots[i].tag != 0 {
				i = (i + 1) & mask
			}
			x.slots[i] = s
		}
	}
}

// remove empties the slot that equals s. It moves later slots back into the gap, so that a search for them
// still finds them.
func (x *index) remove(s slot) {
	mask := uint(len(x.slots) - 1)
	hole := x.home(s)
	for x.slots[hole] != s {
		hole = (hole + 1) & mask
	}
	for i := (hole + 1) & mask; x.slots[i].tag != 0; i = (i + 1) & mask {
		if (i-x.home(x.slots[i]))&mask >= (i-hole)&mask {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = slot{}
	x.count--
}
