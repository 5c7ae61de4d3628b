package state

import (
	"bytes"

	"github.com/weirstream/weir/state/entries"
)

// fetch makes the current key's map known.
func (m *maps[C]) fetch() {
	m.t.makeRoom()
	if !m.t.knows(m.at(m.current()).stamp) {
		m.demand()
		m.load()
	}
}

// load reads a small map whole from the store. Of a large one it reads the start, and marks the cell as partial.
// The entries that the cell has already are newer than the store's, and stay.
func (m *maps[C]) load() {
	t := m.t
	count, size, large := 0, 0, false
	m.markKnown(t.row)
	m.seek(nil, func(sub []byte, e *entries.Entry) bool {
		count, size = count+1, size+len(sub)+len(e.Value)
		large = count > chunkEntries || size > chunkBytes
		k, err := m.storedKey(sub)
		m.check(err)
		if _, _, newer := m.at(t.row).val.find(k); !large && !newer {
			m.check(m.restore(t.row, sub, e))
		}
		return !large
	})
	if large {
		m.own(t.row).stamp |= partial
	}
}

// fetchEntry reads the entry under k from the store into a partial map. If the store has none, the map records
// k as deleted.
func (m *maps[C]) fetchEntry(k mapKey) (leaf *node[C], i int, found bool) {
	row, want := m.t.row, k.append(nil)
	leaf, i, _ = m.place(m.own(row), k)
	leaf.setExpiry(i, deleted)
	m.seek(want, func(sub []byte, e *entries.Entry) bool {
		if bytes.Equal(sub, want) {
			m.check(m.restore(row, sub, e))
		}
		return false
	})
	return m.at(row).val.find(k)
}

// A walk is a loop over a map. It keeps only its last key, so the map may change between steps.
type walk[C any] struct {
	course
	val   C
	ahead *readahead[C]
}

// A course says where a walk is, and which way it goes. The zero course goes over the whole map in rising order.
type course struct {
	key      mapKey
	begun    bool // whether the walk has already visited key
	backward bool
	// fromEnd says that a backward walk has no key yet, and starts at the last entry.
	fromEnd bool
}

// compare returns a negative number if the walk comes to a before b.
func (c *course) compare(a, b mapKey) int {
	if c.backward {
		return b.compare(a)
	}
	return a.compare(b)
}

func (c *course) passed(k mapKey) bool { return c.begun && c.compare(k, c.key) <= 0 }

func (c *course) visit(k mapKey) { c.key, c.begun, c.fromEnd = k, true, false }

// next returns where the walk's next entry in a tree is, or a nil leaf.
func (w *walk[C]) next(root *node[C]) (leaf *node[C], i int) {
	switch {
	case w.fromEnd:
		return root.last()
	case w.backward:
		return root.seekBack(w.key, w.begun)
	}
	return root.seek(w.key, w.begun)
}

// readahead holds the stored entries of a partial map that come next in a walk.
type readahead[C any] struct {
	entries []mapEntry[C]
	last    bool // whether the store has no entries after these
	limit   int  // how many entries the last read asked for
	spills  int  // the table's count of spills when these were read
}

type mapEntry[C any] struct {
	key     mapKey
	val     C
	expires int64
}

// step moves a walk to the next live entry, and reports whether there is one.
func (m *maps[C]) step(w *walk[C]) bool {
	if !m.integerKeys && w.key.text == nil {
		w.key = textKey(nil)
	}
	c := m.cell()
	if c.stamp&partial != 0 {
		return m.stepPartial(w, &c.val.node)
	}
	for {
		leaf, i := w.next(&c.val.node)
		if leaf == nil {
			return false
		}
		w.visit(leaf.key(i))
		w.val = leaf.items[i].val
		if leaf.more == nil || leaf.expiry(i) > m.now(m.t.row) {
			return true
		}
	}
}

// stepPartial is step for a partial map. It merges the store's entries with those in memory, and of two with
// the same key it takes the one in memory.
func (m *maps[C]) stepPartial(w *walk[C], root *node[C]) bool {
	row := m.t.row
	// A map that serves as a queue collects deleted entries at its start. Starting from the floor avoids reading
	// them again.
	floor := m.floors[row]
	atFloor := !w.begun && !w.backward && w.key.compare(floor) <= 0
	if atFloor && w.key.compare(floor) < 0 {
		w.key = floor
	}
	for now := m.now(row); ; {
		next, ok := m.nextStored(w)
		if leaf, i := w.next(root); leaf != nil && (!ok || w.compare(leaf.key(i), next.key) <= 0) {
			next, ok = mapEntry[C]{leaf.key(i), leaf.items[i].val, leaf.expiry(i)}, true
		}
		if ok {
			w.visit(next.key)
			w.val = next.val
		}
		if ok && next.expires <= now {
			continue
		}
		if atFloor {
			m.setFloor(w.key)
		}
		return ok
	}
}

func (m *maps[C]) setFloor(k mapKey) {
	if m.floors == nil {
		m.floors = map[uint32]mapKey{}
	}
	m.floors[m.t.row] = k
}

func (m *maps[C]) lowerFloor(k mapKey) {
	if k.compare(m.floors[m.t.row]) < 0 {
		m.setFloor(k.clone())
	}
}

// nextStored returns the first stored entry that the walk has not passed.
func (m *maps[C]) nextStored(w *walk[C]) (_ mapEntry[C], ok bool) {
	if w.ahead == nil || w.ahead.spills != m.t.spills {
		w.ahead = &readahead[C]{spills: m.t.spills}
	}
	a := w.ahead
	for len(a.entries) > 0 && w.passed(a.entries[0].key) {
		a.entries = a.entries[1:]
	}
	if len(a.entries) == 0 && !a.last {
		m.readAhead(w)
	}
	if len(a.entries) == 0 {
		return mapEntry[C]{}, false
	}
	return a.entries[0], true
}

// readAhead reads twice as much as the last time, since many loops end after a step or two.
func (m *maps[C]) readAhead(w *walk[C]) {
	a, size, at := w.ahead, 0, w.course
	a.limit, a.last = min(2*a.limit+2, chunkEntries), true
	keep := func(sub []byte, e *entries.Entry) bool {
		k, err := m.storedKey(sub)
		m.check(err)
		if at.passed(k) {
			return true
		}
		a.entries = append(a.entries, mapEntry[C]{key: k.clone(), expires: e.Expires})
		m.check(m.decode(e.Value, &a.entries[len(a.entries)-1].val))
		size += len(sub) + len(e.Value)
		a.last = len(a.entries) < a.limit && size < chunkBytes
		return a.last
	}
	switch {
	case w.fromEnd:
		m.seekBack(nil, keep)
	case w.backward:
		m.seekBack(w.key.append([]byte{}), keep)
	default:
		m.seek(w.key.append(nil), keep)
	}
}
