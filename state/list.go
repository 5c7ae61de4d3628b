package state

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/state/entries"
)

// List holds a sequence for each key. Its methods act on the current key.
// Any TTL applies to each element alone.
type List[T any] struct {
	flat    *lists[T]
	encoded *lists[[]byte]
	coder   coder[T]
}

// NewList declares a list state.
func NewList[T any](t *Table, s Spec[T]) *List[T] {
	d := s.declare(t, weirpb.State_LIST)
	if s.flat() {
		return &List[T]{flat: newLists(d, flatForm(s.Codec))}
	}
	encoded := newLists(d, bytesForm)
	return &List[T]{encoded: encoded, coder: coder[T]{codec: s.Codec, state: encoded.declared()}}
}

// Append adds a copy of value at the end. Its cost does not depend on the list's length.
func (l *List[T]) Append(value T) {
	if l.flat != nil {
		l.flat.append(value)
	} else {
		l.encoded.append(l.coder.encode(value))
	}
}

// All yields copies of the elements, oldest first. It leaves out those that the
// loop itself appends, and ends if the loop clears the list.
func (l *List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		if l.flat != nil {
			l.flat.each(yield)
		} else {
			l.encoded.each(func(encoded []byte) bool { return yield(l.coder.decodeImmutable(encoded)) })
		}
	}
}

// Clear removes all elements.
func (l *List[T]) Clear() {
	if l.flat != nil {
		l.flat.clear()
	} else {
		l.encoded.clear()
	}
}

// A list is the cell of a list state. Its elements never change in place, so images and loops can share them.
// An element gets its position only when it is saved.
type list[C any] struct {
	items []C
	// added counts the items, at the end of the list, that were appended in the epoch of the cell's stamp.
	added   int
	expires []int64 // nil if there is no TTL
}

func (l *list[C]) expiry(i int) int64 {
	if l.expires == nil {
		return entries.Never
	}
	return l.expires[i]
}

// touchNewest reads from the end of the list, where a checkpoint finds what has changed.
func (l *list[C]) touchNewest() (sum uint64) {
	const cacheLine, reach = 64, 512
	memory := codec.BytesOf(l.items[len(l.items)-l.added:])
	for i := 0; i < min(len(memory), reach); i += cacheLine {
		sum += uint64(memory[i])
	}
	return sum
}

// lists is the column of a list state. Unless a cell is known, the elements
// before the table's cold position are in the store alone.
type lists[C any] struct {
	cells[list[C]]
	declaration
	form[C]
	itemBytes int
	clears    int // counts the calls of clear, so that a loop notices one
}

func newLists[C any](d declaration, f form[C]) *lists[C] {
	l := &lists[C]{cells: newCells[list[C]](d.t), declaration: d, form: f, itemBytes: itemBytes[C](d)}
	d.t.declare(l)
	return l
}

// itemBytes is what an item of type I weighs, with the room that a growing slice leaves.
func itemBytes[I any](d declaration) int {
	if d.ttl != 0 {
		return (sizeOf[I]() + 8) * 3 / 2
	}
	return sizeOf[I]() * 3 / 2
}

func (l *lists[C]) append(value C) {
	t := l.t
	t.makeRoom()
	c := l.own(l.current())
	if c.stamp < t.epoch {
		c.val.added = 0
	}
	c.stamp = t.changed(c.stamp) | present
	c.val.added++
	l.push(&c.val, value, l.expiry())
	l.account(c.val.items[len(c.val.items)-1:], 1)
	t.position++
}

func (l *lists[C]) push(to *list[C], it C, expires int64) {
	to.items = append(to.items, it)
	if l.ttl != 0 {
		to.expires = append(to.expires, expires)
	}
}

// account adds items to the table's totals, or with a sign of -1 takes them away.
func (l *lists[C]) account(items []C, sign int) {
	l.t.size += sign * len(items)
	l.t.bytes += sign * len(items) * l.itemBytes
	if l.ttl != 0 && sign > 0 {
		l.t.credit += len(items) * sweepPace
	}
	for i := 0; l.outside != nil && i < len(items); i++ {
		l.t.bytes += sign * l.outside(&items[i])
	}
}

func (l *lists[C]) clear() {
	l.clears++
	if s := l.at(l.current()).stamp; s&present == 0 && l.t.knows(s) {
		return
	}
	c := l.own(l.t.row)
	l.account(c.val.items, -1)
	*c = cell[list[C]]{stamp: emptied(l.t.changed(c.stamp) | cleared)}
}

func (l *lists[C]) each(yield func(C) bool) {
	t := l.t
	t.makeRoom()
	c, clears, end := *l.at(l.current()), l.clears, t.coldPosition
	now := l.now(t.row)
	visit := func(part *list[C]) bool {
		for i := range part.items {
			if part.expiry(i) > now && (!yield(part.items[i]) || l.clears != clears) {
				return false
			}
		}
		return true
	}
	for from, more := uint64(0), !t.knows(c.stamp); more; {
		var chunk list[C]
		first := from == 0
		from, more = l.read(&chunk, from, end)
		if first && !more {
			l.adopt(chunk)
		}
		if !visit(&chunk) {
			return
		}
	}
	visit(&c.val)
}

// read fills chunk with stored elements from the positions [from, end). If more may follow, they start at next.
func (l *lists[C]) read(chunk *list[C], from, end uint64) (next uint64, more bool) {
	size := 0
	l.seek(binary.BigEndian.AppendUint64(nil, from), func(sub []byte, e *entries.Entry) bool {
		more = len(chunk.items) == chunkEntries || size > chunkBytes
		if more {
			return false
		}
		if len(sub) == 8 && binary.BigEndian.Uint64(sub) >= end {
			return false
		}
		l.check(l.pushStored(chunk, sub, e))
		next, size = binary.BigEndian.Uint64(sub)+1, size+len(e.Value)
		return true
	})
	return next, more
}

// adopt keeps the stored elements of the current list in memory, before the newer ones, and marks the cell as
// known.
func (l *lists[C]) adopt(stored list[C]) {
	c := l.own(l.t.row)
	c.stamp |= known
	if len(stored.items) > 0 {
		c.val.items, c.val.expires = slices.Concat(stored.items, c.val.items), slices.Concat(stored.expires, c.val.expires)
		c.stamp |= present
		l.account(stored.items, 1)
	}
}

func (l *lists[C]) pushStored(to *list[C], position []byte, e *entries.Entry) error {
	if len(position) != 8 {
		return errors.New("a stored element has no position")
	}
	l.push(to, *new(C), e.Expires)
	return l.decode(e.Value, &to.items[len(to.items)-1])
}

func (l *lists[C]) restore(row uint32, position []byte, e *entries.Entry) error {
	c := l.own(row)
	c.stamp = present | known
	if err := l.pushStored(&c.val, position, e); err != nil {
		return err
	}
	l.account(c.val.items[len(c.val.items)-1:], 1)
	return nil
}

func (l *lists[C]) touch(rows []uint32) uint64 {
	sum := l.cells.touch(rows)
	for _, row := range rows {
		items := l.at(row).val.items
		if room := codec.BytesOf(items[len(items):cap(items)]); len(room) > 0 {
			sum += uint64(room[0])
		}
	}
	return sum
}

// expire does not record its removals for the next checkpoint. No position is ever written twice, and whoever
// reads a saved element sees for themselves that it has expired.
func (l *lists[C]) expire(page int) (work int) {
	for row := range l.presentRows(page) {
		old, now := l.at(row).val, l.now(row)
		work += len(old.items)
		if slices.Min(old.expires) > now {
			continue
		}
		c := l.own(row)
		c.val = l.unexpired(old, now)
		if len(c.val.items) == 0 {
			c.stamp &^= present
		}
	}
	return work
}

func (l *lists[C]) unexpired(old list[C], now int64) (kept list[C]) {
	first := slices.IndexFunc(old.expires, func(at int64) bool { return at > now })
	if first >= 0 && first < len(old.items)/4 && slices.Min(old.expires[first:]) > now {
		l.account(old.items[:first], -1)
		// The expired elements keep their memory until an append moves the list.
		return list[C]{old.items[first:], min(old.added, len(old.items)-first), old.expires[first:]}
	}
	for i, at := range old.expires {
		if at <= now {
			l.account(old.items[i:i+1], -1)
			continue
		}
		l.push(&kept, old.items[i], at)
		if i >= len(old.items)-old.added {
			kept.added++
		}
	}
	return kept
}

// touchRun is how many encoded elements a checkpoint reads from before it writes them.
const touchRun = 32

// freeze numbers each list's new elements from the position at which the epoch began, which is above that of
// every saved element. A copy numbers all elements from zero, so it clears the list first if it follows other files.
func (l *lists[C]) freeze() frozenColumn {
	frozenPosition := l.t.frozenPosition
	return freezeCells(&l.cells, (*list[C]).touchNewest, func(w *imageWriter, _ uint32, c *cell[list[C]]) {
		items, first, position := c.val.items, 0, uint64(0)
		if w.only != nil || !w.full && c.stamp&cleared != 0 {
			w.remove(entries.Clear, nil)
		}
		if !w.full {
			first, position = len(items)-c.val.added, frozenPosition
		}
		for i := first; i < len(items); i++ {
			if l.touchOutside != nil && (i-first)%touchRun == 0 {
				for j := i; j < min(i+touchRun, len(items)); j++ {
					w.touched += l.touchOutside(&items[j])
				}
			}
			l.put(w, w.word(position), &items[i], c.val.expiry(i))
			position++
		}
	})
}
