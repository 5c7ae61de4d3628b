package pebble

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/weirstream/weir/checkpoint"
)

const (
	maxFilterBytes = 128 << 20
	// With fewer than leastBitsPerKey, the filter lets most lookups through.
	leastBitsPerKey = 3
)

// filter is one Bloom filter over the states and keys of the whole database.
// It answers for a new key with one load, where Pebble asks a filter in each level.
// It forgets nothing, so once it is overfull, Pebble's own filters do the work.
type filter struct {
	words []atomic.Uint64
	seed  maphash.Seed
	// complete says that every key in the database has been added.
	complete atomic.Bool
}

func newFilter(bytes int64) *filter {
	return &filter{words: make([]atomic.Uint64, 1+min(bytes, maxFilterBytes)/8), seed: maphash.MakeSeed()}
}

func (f *filter) capacity() int { return len(f.words) * 64 / leastBitsPerKey }

// locate returns the bits that stand for the state and key of an entry.
func (f *filter) locate(entryKey []byte) (word *atomic.Uint64, mask uint64) {
	address, _ := checkpoint.ParseEntryKey(entryKey)
	h := maphash.Bytes(f.seed, entryKey[:len(entryKey)-len(address.Sub)])
	i, _ := bits.Mul64(h, uint64(len(f.words)))
	return &f.words[i], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (f *filter) add(e *checkpoint.Entry) {
	if word, mask := f.locate(e.Key); e.Op == checkpoint.Put && word.Load()&mask != mask {
		word.Or(mask)
	}
}

func (f *filter) mayHave(entryKey []byte) bool {
	if !f.complete.Load() {
		return true
	}
	word, mask := f.locate(entryKey)
	return word.Load()&mask == mask
}
