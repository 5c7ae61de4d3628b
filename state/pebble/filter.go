package pebble

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/internal/lsm"
)

const (
	maxFilterBytes = 128 << 20
	// With fewer than leastBitsPerKey, the filter lets most lookups through.
	leastBitsPerKey = 3
	// With sharpBitsPerKey, it lets through about one new key in twelve.
	sharpBitsPerKey = 6
)

// filter is one Bloom filter over the states and keys of the whole database. It rules out a new key with one
// read of memory, whereas Pebble asks a filter in each level. Keys are never removed from it. Once it is
// overfull it lets most lookups through, to Pebble's own filters.
type filter struct {
	words []atomic.Uint64
	seed  maphash.Seed
	// complete says that every key in the database has been added.
	complete atomic.Bool
	keys     atomic.Int64
}

// A probe is the bits that stand for one owner.
type probe struct {
	word *atomic.Uint64
	mask uint64
}

// An addition gathers keys for a filter, so that their cache misses overlap. The keys are in the filter only
// after flush.
type addition struct {
	filter  *filter
	pending [128]probe
	len     int
	// last is the [lsm.Owner] of the last entry. The other entries of the same list or map have the same owner, and
	// are skipped.
	last []byte
}

func newFilter(size int64) *filter {
	return &filter{words: make([]atomic.Uint64, 1+min(size, maxFilterBytes)/8), seed: maphash.MakeSeed()}
}

func (f *filter) capacity() int { return len(f.words) * 64 / leastBitsPerKey }

// sharp reports whether the filter stops nearly all lookups of new keys.
func (f *filter) sharp() bool {
	return f.complete.Load() && f.keys.Load() < int64(len(f.words))*64/sharpBitsPerKey
}

// locate returns the bits that stand for an owner.
func (f *filter) locate(owner []byte) (word *atomic.Uint64, mask uint64) {
	h := maphash.Bytes(f.seed, owner)
	i, _ := bits.Mul64(h, uint64(len(f.words)))
	return &f.words[i], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (a *addition) add(e *entries.Entry) {
	if e.Op != entries.Put || len(a.last) > 0 && bytes.HasPrefix(e.Key, a.last) {
		return
	}
	a.last = append(a.last[:0], lsm.Owner(e.Key)...)
	next := &a.pending[a.len]
	next.word, next.mask = a.filter.locate(a.last)
	a.len++
	if a.len == len(a.pending) {
		a.flush()
	}
}

func (a *addition) flush() {
	pending := a.pending[:a.len]
	for i, p := range pending {
		pending[i].mask &^= p.word.Load()
	}
	var added int64
	for _, p := range pending {
		if p.mask != 0 && p.word.Or(p.mask)&p.mask != p.mask {
			added++
		}
	}
	a.filter.keys.Add(added)
	a.len = 0
}

func (f *filter) mayHave(entryKey []byte) bool {
	if !f.complete.Load() {
		return true
	}
	word, mask := f.locate(lsm.Owner(entryKey))
	return word.Load()&mask == mask
}
