package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/weirstream/weir/state/entries"
)

const (
	fanout = 32 // as many as dirty and fresh have bits
	// deleted is the expiry of an item that hides a stored entry.
	deleted = math.MinInt64
)

// A mapKey is an encoded key of a map. An integer is all in word, and has a nil
// text. Any other key is all in text, and has its first bytes in word too.
type mapKey struct {
	word uint64
	text []byte
}

// textKey returns the key whose encoding is text, which it keeps.
func textKey(text []byte) mapKey {
	var first [8]byte
	if copy(first[:], text) == 0 {
		text = []byte{}
	}
	return mapKey{binary.BigEndian.Uint64(first[:]), text}
}

func (k mapKey) clone() mapKey { return mapKey{k.word, bytes.Clone(k.text)} }

func (k mapKey) compare(o mapKey) int {
	if k.word != o.word {
		return cmp.Compare(k.word, o.word)
	}
	return bytes.Compare(k.text, o.text)
}

func (k mapKey) append(dst []byte) []byte {
	if k.text == nil {
		return binary.BigEndian.AppendUint64(dst, k.word)
	}
	return append(dst, k.text...)
}

// An item is a map's entry and the first bytes of its key.
type item[C any] struct {
	val  C
	word uint64
}

// A node is the root of a B+tree that is copied on write. A small map with
// integer keys, flat values and no TTL is one node and one array with no pointers.
//
// A leaf's items are entries. An inner node's items only separate its children:
// child i has the keys from item i-1 up to item i. Nodes are never merged, but
// an empty one is removed.
type node[C any] struct {
	items []item[C]
	more  *extension[C]
	// Bit i of dirty says that item i was written in the node's epoch. Bit i of fresh says that item i was added in
	// that epoch.
	dirty, fresh uint32
	epoch        stamp
}

// An extension has the arrays that not every node needs. Each array is either empty, or has an element for
// every item or child.
type extension[C any] struct {
	texts    [][]byte
	expires  []int64
	children []node[C]
}

func (n *node[C]) inner() bool { return n.more != nil && len(n.more.children) > 0 }

func (n *node[C]) extension() *extension[C] {
	if n.more == nil {
		n.more = new(extension[C])
	}
	return n.more
}

func (n *node[C]) key(i int) mapKey {
	if n.more == nil || len(n.more.texts) == 0 {
		return mapKey{word: n.items[i].word}
	}
	return mapKey{n.items[i].word, n.more.texts[i]}
}

func (n *node[C]) expiry(i int) int64 {
	if n.more == nil || len(n.more.expires) == 0 {
		return entries.Never
	}
	return n.more.expires[i]
}

func (n *node[C]) setExpiry(i int, at int64) {
	if at == n.expiry(i) {
		return
	}
	more := n.extension()
	for len(more.expires) < len(n.items) {
		more.expires = append(more.expires, entries.Never)
	}
	more.expires[i] = at
}

// search returns the index of the first item that is not below k, and whether it is k.
func (n *node[C]) search(k mapKey) (i int, found bool) {
	i = position(n.items, k.word)
	found = i < len(n.items) && n.items[i].word == k.word
	if !found || k.text == nil {
		return i, found
	}
	end := i + 1
	for end < len(n.items) && n.items[end].word == k.word {
		end++
	}
	among, found := slices.BinarySearchFunc(n.more.texts[i:end], k.text, bytes.Compare)
	return i + among, found
}

// position returns the index of the first item that is not below word.
func position[C any](items []item[C], word uint64) (i int) {
	for j := range items { // Counting has no branch to mispredict.
		_, below := bits.Sub64(items[j].word, word, 0)
		i += int(below)
	}
	return i
}

// above returns the index of the first item above k, which is also that of the child for k.
func (n *node[C]) above(k mapKey) int {
	i, found := n.search(k)
	if found {
		i++
	}
	return i
}

// find returns where k is, or would be.
func (n *node[C]) find(k mapKey) (leaf *node[C], i int, found bool) {
	for n.inner() {
		n = &n.more.children[n.above(k)]
	}
	i, found = n.search(k)
	return n, i, found
}

// seek returns where the first entry from k on is, or a nil leaf. If past is set it skips k itself.
func (n *node[C]) seek(k mapKey, past bool) (leaf *node[C], i int) {
	if n.inner() {
		for child := n.above(k); child < len(n.more.children) && leaf == nil; child++ {
			leaf, i = n.more.children[child].seek(k, past)
		}
		return leaf, i
	}
	i, found := n.search(k)
	if found && past {
		i++
	}
	if i == len(n.items) {
		return nil, 0
	}
	return n, i
}

// seekBack returns where the last entry up to k is, or a nil leaf. If past is set it skips k itself.
func (n *node[C]) seekBack(k mapKey, past bool) (leaf *node[C], i int) {
	if n.inner() {
		for child := n.above(k); child >= 0 && leaf == nil; child-- {
			leaf, i = n.more.children[child].seekBack(k, past)
		}
		return leaf, i
	}
	i, found := n.search(k)
	if !found || past {
		i--
	}
	if i < 0 {
		return nil, 0
	}
	return n, i
}

// last returns where the last entry is, or a nil leaf.
func (n *node[C]) last() (leaf *node[C], i int) {
	for n.inner() {
		n = &n.more.children[len(n.more.children)-1]
	}
	if len(n.items) == 0 {
		return nil, 0
	}
	return n, len(n.items) - 1
}

// leaves visits in order the leaves that changed in the given epoch or later.
func (n *node[C]) leaves(since stamp, visit func(*node[C])) {
	switch {
	case n.epoch < since:
	case n.inner():
		for i := range n.more.children {
			n.more.children[i].leaves(since, visit)
		}
	default:
		visit(n)
	}
}

// own makes n writable in this epoch, and copies its arrays if an image may share them. The parent of n must be
// writable already.
func (n *node[C]) own(t *Table) {
	if n.epoch != t.epoch {
		n.claim(t)
	}
}

func (n *node[C]) claim(t *Table) {
	n.epoch, n.dirty, n.fresh = t.epoch, 0, 0
	if !t.shared() {
		return
	}
	n.items = append(make([]item[C], 0, cap(n.items)), n.items...)
	if m := n.more; m != nil {
		n.more = &extension[C]{slices.Clone(m.texts), slices.Clone(m.expires), slices.Clone(m.children)}
	}
}

// ownLeaf returns the leaf for k, ready for a change.
func (n *node[C]) ownLeaf(t *Table, k mapKey) *node[C] {
	n.own(t)
	for n.inner() {
		n = &n.more.children[n.above(k)]
		n.own(t)
	}
	return n
}

// place returns where k is, ready for a change. If k is new it adds an item with no value.
func (n *node[C]) place(t *Table, k mapKey) (leaf *node[C], i int, found bool) {
	n.own(t)
	if len(n.items) == fanout {
		*n = node[C]{epoch: n.epoch, more: &extension[C]{children: []node[C]{*n}}}
	}
	for n.inner() {
		i := n.above(k)
		child := &n.more.children[i]
		child.own(t)
		if len(child.items) == fanout {
			n.split(i)
		} else {
			n = child
		}
	}
	i, found = n.search(k)
	if !found {
		n.insert(i, n.keep(k))
	}
	return n, i, found
}

// A seedling has all that a map with one entry and a short text key refers to. Joins keep millions of such maps,
// and one allocation saves each of them several cache misses.
type seedling[C any] struct {
	extension[C]
	item   [1]item[C]
	text   [1][]byte
	expiry [1]int64
	key    [16]byte
}

// keep returns a copy of a key that n is about to get. If n has no arrays yet, it may give it those of a seedling.
func (n *node[C]) keep(k mapKey) mapKey {
	if k.text == nil || len(k.text) > len(seedling[C]{}.key) || n.more != nil || cap(n.items) > 0 {
		return k.clone()
	}
	s := new(seedling[C])
	s.texts, s.expires = s.text[:0], s.expiry[:0]
	n.items, n.more = s.item[:0], &s.extension
	return mapKey{k.word, append(s.key[:0], k.text...)}
}

func (n *node[C]) insert(i int, k mapKey) {
	n.items = insertAt(n.items, i, item[C]{word: k.word})
	if k.text != nil {
		n.extension().texts = insertAt(n.extension().texts, i, k.text)
	}
	if n.more != nil && len(n.more.expires) > 0 {
		n.more.expires = insertAt(n.more.expires, i, entries.Never)
	}
	below := uint32(1)<<i - 1
	n.dirty, n.fresh = n.dirty&below|n.dirty&^below<<1, n.fresh&below|n.fresh&^below<<1
}

func insertAt[E any](s []E, i int, e E) []E {
	s = append(s, e)
	if i < len(s)-1 {
		copy(s[i+1:], s[i:])
		s[i] = e
	}
	return s
}

// erase removes the items in [from, to).
func (n *node[C]) erase(from, to int) {
	n.items = slices.Delete(n.items, from, to)
	if m := n.more; m != nil && len(m.texts) > 0 {
		m.texts = slices.Delete(m.texts, from, to)
	}
	if m := n.more; m != nil && len(m.expires) > 0 {
		m.expires = slices.Delete(m.expires, from, to)
	}
	below := uint32(1)<<from - 1
	n.dirty, n.fresh = n.dirty&below|n.dirty>>to<<from, n.fresh&below|n.fresh>>to<<from
}

// split moves the upper half of the full child i to a new child after it.
func (n *node[C]) split(i int) {
	const half = fanout / 2
	left := &n.more.children[i]
	separator := left.key(half)
	right := node[C]{items: cut(&left.items, half), epoch: left.epoch, dirty: left.dirty >> half, fresh: left.fresh >> half}
	left.dirty, left.fresh = left.dirty&(1<<half-1), left.fresh&(1<<half-1)
	if m := left.more; m != nil {
		right.more = &extension[C]{cut(&m.texts, half), cut(&m.expires, half), cut(&m.children, half+1)}
	}
	if right.inner() {
		right.erase(0, 1)
	}
	n.insert(i, separator)
	n.more.children = insertAt(n.more.children, i+1, right)
}

// cut takes the elements from i on out of *s, unless it is empty.
func cut[E any](s *[]E, i int) (upper []E) {
	if len(*s) > 0 {
		*s, upper = slices.Clone((*s)[:i]), append(make([]E, 0, len(*s)), (*s)[i:]...)
	}
	return upper
}

// remove takes out k, which must be there, and reports whether it was added in this epoch.
func (n *node[C]) remove(t *Table, k mapKey) (fresh bool) {
	n.own(t)
	if !n.inner() {
		i, _ := n.search(k)
		fresh = n.fresh>>i&1 != 0
		n.erase(i, i+1)
		return fresh
	}
	i, children := n.above(k), n.more.children
	fresh = children[i].remove(t, k)
	if len(children[i].items) > 0 {
		return fresh
	}
	if len(children) == 2 {
		*n = children[1-i]
		n.own(t) // The child takes the place of a changed node, so it must carry this epoch too.
		return fresh
	}
	n.more.children = slices.Delete(children, i, i+1)
	separator := max(i-1, 0)
	n.erase(separator, separator+1)
	return fresh
}
