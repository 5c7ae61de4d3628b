package state

import (
	"fmt"
	"math/bits"

	"github.com/weirstream/weir/internal/codec"
)

const (
	// MaxRun is the most keys that can be resolved together.
	MaxRun = 256
	// MaxKeyBytes limits the encoding of a key, and of a map's key.
	MaxKeyBytes = 64 << 10
)

// Keys chooses the key that a table's states refer to.
type Keys[K comparable] struct {
	t        *Table
	codec    *codec.Key[K]
	keys     []K
	selected int

	rows    [MaxRun]uint32
	ids     [MaxRun]slot
	homes   [MaxRun]uint
	found   [MaxRun]slot
	rest    [MaxRun]uint8
	ends    [MaxRun + 1]int // key i is encoded[ends[i]:ends[i+1]], unless it is an integer
	encoded []byte
}

// NewKeys sets the type of a table's keys. It is called once, before any state is declared.
func NewKeys[K comparable](t *Table, c *codec.Key[K]) *Keys[K] {
	t.keySchema = c.Schema()
	return &Keys[K]{t: t, codec: c}
}

// Resolve finds the rows of a run of at most MaxRun keys, which must stay unchanged until [Keys.Deselect]. It
// makes several passes over the run, each with about one read of memory for each key, so that the processor
// waits for many cache misses at once.
func (k *Keys[K]) Resolve(keys []K) {
	t, r := k.t, &k.t.rows
	k.Deselect()
	t.makeRoom()
	r.reserve(len(keys))
	ids, homes, rows := k.ids[:len(keys)], k.homes[:len(keys)], k.rows[:len(keys)]
	anyLong := k.identify(keys, ids)
	rest := k.atHome(ids, homes, rows)
	if anyLong {
		k.touchCandidates(rest)
	}
	for _, i := range rest {
		rows[i] = r.find(ids[i], homes[i], k.encoded[k.ends[i]:k.ends[int(i)+1]])
	}
	t.touch(rows)
	if t.cold {
		t.prefetch(rows, byRecords)
	}
	k.keys, t.run = keys, rows
}

// atHome finds the rows of the short keys that are in the first slot that a search would try, and returns the
// indexes of the other keys. No branch depends on what a slot holds, since a mispredicted branch would delay
// the reads after it.
func (k *Keys[K]) atHome(ids []slot, homes []uint, rows []uint32) (rest []uint8) {
	x := &k.t.rows.index
	slots, found := x.slots, k.found[:len(ids)]
	for i, id := range ids {
		homes[i] = x.home(id)
	}
	for i, home := range homes {
		found[i] = slots[home]
	}
	n := uint64(0)
	for i, id := range ids {
		rows[i], k.rest[uint8(n)] = found[i].ref, uint8(i)
		long := (uint64(id.tag) + 1<<32 - longKey) >> 32
		_, differs := bits.Sub64(0, id.word^found[i].word|uint64(id.tag^found[i].tag)|long, 0)
		n += differs
	}
	sum := uint64(0)
	for _, i := range k.rest[:n] {
		sum += slots[(homes[i]+2)&uint(len(slots)-1)].word
	}
	k.t.touched += sum
	return k.rest[:n]
}

// touchCandidates reads from the stored keys that the run's long keys will be compared with.
func (k *Keys[K]) touchCandidates(indexes []uint8) {
	r := &k.t.rows
	candidates := make([]uint32, 0, MaxRun)
	for _, i := range indexes {
		if s := r.slots[r.probe(k.ids[i], k.homes[i])]; s.long() {
			candidates = append(candidates, s.ref)
		}
	}
	k.t.touched += r.touchLongKeys(candidates)
}

func (t *Table) touch(rows []uint32) {
	for _, c := range t.columns {
		t.touched += c.touch(rows)
	}
}

func (k *Keys[K]) identify(keys []K, ids []slot) (anyLong bool) {
	var zero K
	if _, integer := k.codec.Word(zero); integer {
		for i, key := range keys {
			word, _ := k.codec.Word(key)
			ids[i] = slot{word: word, tag: wordTag}
		}
		return false
	}
	encoded := k.encoded[:0]
	for i, key := range keys {
		encoded = k.codec.Append(encoded, key)
		k.ends[i+1] = len(encoded)
		if len(encoded)-k.ends[i] > MaxKeyBytes {
			k.t.fail(keyTooLong(encoded[k.ends[i]:]))
		}
	}
	encoded = append(encoded, make([]byte, 12)...) // for identifyShort to read
	for i := range ids {
		if start, end := k.ends[i], k.ends[i+1]; end-start <= inlineBytes {
			ids[i] = identifyShort(encoded[start:], end-start)
		} else {
			ids[i], anyLong = k.t.rows.identify(encoded[start:end]), true
		}
	}
	k.encoded = encoded
	return anyLong
}

func keyTooLong(key []byte) error {
	return fmt.Errorf("the key that starts with %q has %d bytes, over the limit of %d; use a hash of it as the key", key[:32], len(key), MaxKeyBytes)
}

// Select makes the run's key i the current one.
func (k *Keys[K]) Select(i int) { k.selected, k.t.row = i, k.rows[i] }

// Selected reports whether there is a current key.
func (k *Keys[K]) Selected() bool { return k.t.row != noRow }

// Current returns the key that [Keys.Select] or [Timer.Fire] selected.
func (k *Keys[K]) Current() K {
	if k.keys != nil && k.t.row != noRow {
		return k.keys[k.selected]
	}
	return k.decode()
}

func (k *Keys[K]) decode() K {
	if k.t.row == noRow {
		k.t.fail(errNoKey)
	}
	if s := k.t.rows.keys.at(k.t.row); s.tag == wordTag {
		if _, integer := k.codec.Word(*new(K)); integer {
			return k.codec.FromWord(s.word)
		}
	}
	k.encoded = k.t.rows.appendKey(k.encoded[:0], k.t.row)
	key, err := k.codec.Decode(k.encoded)
	if err != nil {
		k.t.fail(err)
	}
	return key
}

// Deselect ends a run, or the firing of a timer.
func (k *Keys[K]) Deselect() { k.keys, k.t.run, k.t.row = nil, nil, noRow }
