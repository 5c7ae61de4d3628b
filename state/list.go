package state

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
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
	encoded := newLists(d, encodedForm)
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
			l.encoded.each(func(encoded []byte) bool { return yield(l.coder.decode(encoded)) })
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

// An item is a list element and its position, or a map entry and the first bytes of its key.
type item[C any] struct {
	val  C
	word uint64
}

// A list is in order of position. Its elements never change in place, so images
// and loops share them, and the dirty ones are those past the last frozen position.
type list[C any] struct {
	items   []item[C]
	expires []int64 // nil if there is no TTL
}

func (l *list[C]) expiry(i int) int64 {
	if l.expires == nil {
		return checkpoint.Never
	}
	return l.expires[i]
}

// touchNewest reads from the end of the list, where a checkpoint finds what has changed.
func (l *list[C]) touchNewest() (sum uint64) {
	const stride, reach = 4, 32
	for i := len(l.items) - 1; i >= max(len(l.items)-reach, 0); i -= stride {
		sum += l.items[i].word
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
	clears    int // tells a loop that its list is gone
}

func newLists[C any](d declaration, f form[C]) *lists[C] {
	l := &lists[C]{cells: newCells[list[C]](d.t), declaration: d, form: f, itemBytes: itemBytes[C](d)}
	d.t.declare(l)
	return l
}

// itemBytes is what an item weighs, with the room that a growing slice leaves.
func itemBytes[C any](d declaration) int {
	if d.ttl != 0 {
		return (sizeOf[item[C]]() + 8) * 3 / 2
	}
	return sizeOf[item[C]]() * 3 / 2
}

func (l *lists[C]) append(value C) {
	t := l.t
	t.makeRoom()
	c := l.own(l.current())
	c.stamp = t.changed(c.stamp) | present
	l.push(&c.val, item[C]{value, t.position}, l.expiry())
	l.account(c.val.items[len(c.val.items)-1:], 1)
	t.position++
}

func (l *lists[C]) push(to *list[C], it item[C], expires int64) {
	to.items = append(to.items, it)
	if l.ttl != 0 {
		to.expires = append(to.expires, expires)
	}
}

// account adds items to the table's totals, or with a sign of -1 takes them away.
func (l *lists[C]) account(items []item[C], sign int) {
	l.t.size += sign * len(items)
	l.t.bytes += sign * len(items) * l.itemBytes
	if l.ttl != 0 && sign > 0 {
		l.t.credit += len(items) * sweepPace
	}
	for i := 0; l.outside != nil && i < len(items); i++ {
		l.t.bytes += sign * l.outside(&items[i].val)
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
			if part.expiry(i) > now && (!yield(part.items[i].val) || l.clears != clears) {
				return false
			}
		}
		return true
	}
	for from, more := uint64(0), !t.knows(c.stamp); more; {
		var chunk list[C]
		if more = l.read(&chunk, from, end); more {
			from = chunk.items[len(chunk.items)-1].word + 1
		} else if from == 0 {
			l.adopt(chunk)
		}
		if !visit(&chunk) {
			return
		}
	}
	visit(&c.val)
}

// read fills chunk with stored elements from the positions [from, end), and reports whether more may follow.
func (l *lists[C]) read(chunk *list[C], from, end uint64) (more bool) {
	size := 0
	l.seek(binary.BigEndian.AppendUint64(nil, from), func(sub []byte, e *checkpoint.Entry) bool {
		if more = len(chunk.items) == chunkEntries || size > chunkBytes; more {
			return false
		}
		if len(sub) == 8 && binary.BigEndian.Uint64(sub) >= end {
			return false
		}
		l.check(l.pushStored(chunk, sub, e))
		size += len(e.Value)
		return true
	})
	return more
}

// adopt puts all that the store has of the current list in front of the rest.
func (l *lists[C]) adopt(stored list[C]) {
	c := l.own(l.t.row)
	c.stamp |= known
	if len(stored.items) > 0 {
		c.val = list[C]{slices.Concat(stored.items, c.val.items), slices.Concat(stored.expires, c.val.expires)}
		c.stamp |= present
		l.account(stored.items, 1)
	}
}

func (l *lists[C]) pushStored(to *list[C], position []byte, e *checkpoint.Entry) error {
	if len(position) != 8 {
		return errors.New("a stored element has no position")
	}
	l.push(to, item[C]{word: binary.BigEndian.Uint64(position)}, e.Expires)
	return l.decode(e.Value, &to.items[len(to.items)-1].val)
}

func (l *lists[C]) restore(row uint32, position []byte, e *checkpoint.Entry) error {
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
		if items := l.at(row).val.items; len(items) < cap(items) {
			sum += items[:len(items)+1][len(items)].word
		}
	}
	return sum
}

// expire records no removals: a position is written once, and readers of what was saved see that it has expired.
func (l *lists[C]) expire(page int) (work int) {
	for row := range l.presentRows(page) {
		old, now := l.at(row).val, l.now(row)
		work += len(old.items)
		if slices.Min(old.expires) > now {
			continue
		}
		c := l.own(row)
		if c.val = l.unexpired(old, now); len(c.val.items) == 0 {
			c.stamp &^= present
		}
	}
	return work
}

func (l *lists[C]) unexpired(old list[C], now int64) (kept list[C]) {
	first := slices.IndexFunc(old.expires, func(at int64) bool { return at > now })
	if first >= 0 && first < len(old.items)/4 && slices.Min(old.expires[first:]) > now {
		l.account(old.items[:first], -1)
		return list[C]{old.items[first:], old.expires[first:]} // the next growth frees the rest
	}
	for i, at := range old.expires {
		if at > now {
			l.push(&kept, old.items[i], at)
		} else {
			l.account(old.items[i:i+1], -1)
		}
	}
	return kept
}

func (l *lists[C]) freeze() frozenColumn {
	frozenPosition := l.t.frozenPosition
	return freezeCells(&l.cells, (*list[C]).touchNewest, func(w *imageWriter, _ uint32, c *cell[list[C]]) {
		items, first := c.val.items, 0
		if !w.full {
			if c.stamp&cleared != 0 {
				w.remove(checkpoint.Clear, nil)
			}
			first = len(items)
			for first > 0 && items[first-1].word >= frozenPosition {
				first--
			}
		}
		for i := first; i < len(items); i++ {
			l.put(w, w.word(items[i].word), &items[i].val, c.val.expiry(i))
		}
	})
}
