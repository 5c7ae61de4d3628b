package state

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"github.com/weirstream/weir/state/entries"
)

// A tree is the cell of a map.
type tree[C any] struct {
	node[C]
	// removal is the index, in the column's removals, of the latest entry that this epoch removed from the map. It
	// is zero if there is none.
	removal uint32
	// count is the number of items in the leaves.
	count uint32
}

// touch reads from both ends of the root's items, and so from where the next would go. It also reads the extension,
// and the count, which may lie in another line of the processor's cache than the rest of the cell.
func (t *tree[C]) touch() uint64 {
	room := t.items[:min(len(t.items)+1, cap(t.items))]
	if len(room) == 0 {
		return 0
	}
	sum := room[0].word + room[len(room)-1].word + uint64(t.count)
	if t.more != nil {
		sum += uint64(len(t.more.children))
	}
	return sum
}

// A removal records that a saved entry is gone. The removals of one map are linked by previous.
type removal struct {
	key      mapKey
	previous uint32
}

const removalBytes = 48

// maps is the column of a map state.
type maps[C any] struct {
	cells[tree[C]]
	declaration
	form[C]
	integerKeys bool
	itemBytes   int
	// removals holds the removals that were made in removalEpoch. Element zero is unused, so that the index zero
	// can mean none.
	removals     []removal
	removalEpoch stamp
	removalBytes int
	// floors has, by row, a key below which a partial map has no entries. Not every partial map has one.
	floors map[uint32]mapKey
	// lengths has, by row, the number of entries in each partial map whose length has been asked for.
	lengths map[uint32]int
}

func newMaps[C any](d declaration, f form[C], integerKeys bool) *maps[C] {
	m := &maps[C]{cells: newCells[tree[C]](d.t), declaration: d, form: f, integerKeys: integerKeys, itemBytes: itemBytes[item[C]](d)}
	if !integerKeys {
		m.itemBytes += 2 * sizeOf[[]byte]()
	}
	d.t.declare(m)
	return m
}

// cell returns the current key's map for reading.
func (m *maps[C]) cell() *cell[tree[C]] {
	if m.t.cold || m.t.bytes > m.t.limit {
		m.fetch()
	}
	return m.at(m.current())
}

// edit returns a row's map, ready for a change. The cell must be known.
func (m *maps[C]) edit(row uint32) *cell[tree[C]] {
	c := m.own(row)
	if c.stamp < m.t.epoch {
		c.stamp, c.val.removal = m.t.changed(c.stamp), 0
	}
	return c
}

func (m *maps[C]) get(k mapKey) (value C, ok bool) {
	c := m.cell()
	leaf, i, found := c.val.find(k)
	if !found && c.stamp&partial != 0 {
		leaf, i, found = m.fetchEntry(k)
	}
	if !found || leaf.more != nil && leaf.expiry(i) <= m.now(m.t.row) {
		return value, false
	}
	return leaf.items[i].val, true
}

// locate returns the value of an entry that is in memory, or nil. The caller may put an equal value in its place.
func (m *maps[C]) locate(row uint32, k mapKey) *C {
	if _, _, found := m.at(row).val.find(k); !found {
		return nil
	}
	leaf := m.own(row).val.ownLeaf(m.t, k)
	i, _ := leaf.search(k)
	return &leaf.items[i].val
}

func (m *maps[C]) set(k mapKey, value C) { m.assign(k, value, m.expiry()) }

// assign sets an entry, and does not fetch the map. Until it is fetched, the cell holds only what was set.
func (m *maps[C]) assign(k mapKey, value C, expires int64) {
	m.t.makeRoom()
	switch s := m.at(m.current()).stamp; {
	case s&partial != 0:
		m.lowerFloor(k)
		m.recount(k, 1)
	case !m.t.knows(s) && s&present == 0 && !m.mayBeStored():
		m.markKnown(m.t.row)
	}
	m.write(k, value, expires)
}

func (m *maps[C]) write(k mapKey, value C, expires int64) {
	c := m.edit(m.t.row)
	leaf, i, found := m.place(c, k)
	leaf.dirty |= 1 << i
	if !found && m.t.knows(c.stamp) {
		leaf.fresh |= 1 << i
	}
	at := &leaf.items[i].val
	m.t.bytes -= m.weigh(at)
	*at = value
	m.t.bytes += m.weigh(at)
	if expires != entries.Never || leaf.more != nil {
		leaf.setExpiry(i, expires)
	}
}

// place is [node.place] with the table's bookkeeping.
func (m *maps[C]) place(c *cell[tree[C]], k mapKey) (leaf *node[C], i int, found bool) {
	leaf, i, found = c.val.place(m.t, k)
	if !found {
		c.stamp |= present
		c.val.count++
		m.t.size++
		m.t.bytes += m.itemBytes + len(k.text)
		if m.ttl != 0 {
			m.t.credit += sweepPace
		}
	}
	return leaf, i, found
}

func (m *maps[C]) discount(leaf *node[C], i int) {
	m.t.size--
	m.t.bytes -= m.itemBytes + len(leaf.key(i).text) + m.weigh(&leaf.items[i].val)
}

func (m *maps[C]) delete(k mapKey) {
	if m.cell().stamp&partial != 0 {
		m.recount(k, 0)
		m.write(k, *new(C), deleted)
	} else {
		m.remove(m.t.row, k)
	}
}

// remove takes k out of a map that is all in memory.
func (m *maps[C]) remove(row uint32, k mapKey) {
	leaf, i, found := m.at(row).val.find(k)
	if !found {
		return
	}
	m.discount(leaf, i)
	k = leaf.key(i)
	c := m.edit(row)
	c.val.count--
	if fresh := c.val.remove(m.t, k); !fresh {
		m.recordRemoval(c, k)
	}
	if len(c.val.items) == 0 {
		c.stamp = emptied(c.stamp)
	}
}

// recordRemoval notes that a saved entry has left a map, which must be ready for a change.
func (m *maps[C]) recordRemoval(c *cell[tree[C]], k mapKey) {
	if m.removalEpoch != m.t.epoch {
		m.t.bytes -= m.removalBytes
		m.removals, m.removalEpoch, m.removalBytes = []removal{{}}, m.t.epoch, 0
	}
	m.removals = append(m.removals, removal{k, c.val.removal})
	c.val.removal = uint32(len(m.removals) - 1)
	m.removalBytes += removalBytes + len(k.text)
	m.t.bytes += removalBytes + len(k.text)
}

func (m *maps[C]) clear() {
	row := m.current()
	switch c := m.at(row); {
	case m.t.knows(c.stamp) && c.stamp&partial == 0 && !c.val.inner():
		// A few deletions cost a store less than the deletion of a range.
		for i := len(c.val.items) - 1; i >= 0; i-- {
			m.remove(row, m.at(row).val.key(i))
		}
	default:
		c = m.edit(row)
		c.val.leaves(0, func(leaf *node[C]) {
			for i := range leaf.items {
				m.discount(leaf, i)
			}
		})
		delete(m.lengths, row)
		*c = cell[tree[C]]{stamp: emptied(c.stamp | cleared)}
	}
}

// storedKey returns the key whose encoding is sub, and shares its memory.
func (m *maps[C]) storedKey(sub []byte) (mapKey, error) {
	switch {
	case !m.integerKeys:
		return textKey(sub), nil
	case len(sub) != 8:
		return mapKey{}, errors.New("a stored map key is not an integer")
	}
	return mapKey{word: binary.BigEndian.Uint64(sub)}, nil
}

func (m *maps[C]) restore(row uint32, sub []byte, e *entries.Entry) error {
	k, err := m.storedKey(sub)
	if err != nil {
		return err
	}
	c := m.own(row)
	c.stamp |= known
	leaf, i, _ := m.place(c, k)
	leaf.setExpiry(i, e.Expires)
	err = m.decode(e.Value, &leaf.items[i].val)
	m.t.bytes += m.weigh(&leaf.items[i].val)
	return err
}

func (m *maps[C]) reset() {
	m.cells.reset()
	m.floors, m.lengths, m.removals, m.removalBytes = nil, nil, nil, 0
}

func (m *maps[C]) touch(rows []uint32) uint64 {
	sum := m.cells.touch(rows)
	for _, row := range rows {
		sum += m.at(row).val.touch()
	}
	return sum
}

func (m *maps[C]) expire(page int) (work int) {
	var expired []mapKey
	for row := range m.presentRows(page) {
		c, now := m.at(row), m.now(row)
		if c.stamp&partial != 0 {
			continue
		}
		expired = expired[:0]
		c.val.leaves(0, func(leaf *node[C]) {
			work += len(leaf.items)
			for i := range leaf.items {
				if leaf.expiry(i) <= now {
					expired = append(expired, leaf.key(i))
				}
			}
		})
		if len(expired) > 0 && !m.t.knows(c.stamp) {
			// An expired entry may hide an older one in the store, so it can go only from a map that is all in memory.
			m.t.row = row
			m.load()
			m.t.row = noRow
			if m.at(row).stamp&partial != 0 {
				continue
			}
		}
		for _, k := range expired {
			m.remove(row, k)
		}
	}
	return work
}

func (m *maps[C]) freeze() frozenColumn {
	removals := m.removals
	var removed []mapKey
	frozen := freezeCells(&m.cells, (*tree[C]).touch, func(w *imageWriter, _ uint32, c *cell[tree[C]]) {
		removed = removed[:0]
		if !w.full {
			if c.stamp&cleared != 0 {
				w.remove(entries.Clear, nil)
			}
			for i := c.val.removal; i != 0; i = removals[i].previous {
				removed = append(removed, removals[i].key)
			}
			slices.SortFunc(removed, mapKey.compare)
		}
		m.writeTree(w, c, removed)
	})
	if m.touchOutside != nil || !m.integerKeys {
		frozen.touchDeeper = func(t *tree[C]) uint64 {
			if len(t.items) == 0 || t.inner() {
				return 0
			}
			return m.touchEntry(&t.node, len(t.items)-1)
		}
	}
	return frozen
}

// touchEntry reads from what the key and the value of a leaf's entry refer to.
func (m *maps[C]) touchEntry(leaf *node[C], i int) uint64 {
	sum := touchBytes(leaf.key(i).text)
	if m.touchOutside != nil {
		sum += m.touchOutside(&leaf.items[i].val)
	}
	return sum
}

// writeTree merges the entries to write with the sorted keys that were removed. It saves an entry that has expired
// as the sweeper would have left it: as a deletion if an older entry may have its key, and otherwise not at all.
func (m *maps[C]) writeTree(w *imageWriter, c *cell[tree[C]], removed []mapKey) {
	c.val.leaves(w.since, func(leaf *node[C]) {
		wanted, unsaved := leaf.dirty, leaf.fresh
		if w.full {
			wanted = 1<<len(leaf.items) - 1
			unsaved = wanted
		} else if c.stamp&partial != 0 {
			unsaved = 0 // The store may have any key.
		}
		var gone uint32
		for rest := wanted; rest != 0 && leaf.more != nil; rest &= rest - 1 {
			i := bits.TrailingZeros32(rest)
			if expires := leaf.expiry(i); expires == deleted || entries.Expired(w.snapshot, m.State, w.group, expires) {
				gone |= 1 << i
			} else {
				w.touched += m.touchEntry(leaf, i)
			}
		}
		for rest := wanted &^ (gone & unsaved); rest != 0; rest &= rest - 1 {
			i := bits.TrailingZeros32(rest)
			k := leaf.key(i)
			for ; len(removed) > 0 && removed[0].compare(k) <= 0; removed = removed[1:] {
				if removed[0].compare(k) < 0 {
					w.remove(entries.Delete, w.mapKey(removed[0]))
				}
			}
			if gone>>i&1 != 0 {
				w.remove(entries.Delete, w.mapKey(k))
			} else {
				m.put(w, w.mapKey(k), &leaf.items[i].val, leaf.expiry(i))
			}
		}
	})
	for _, k := range removed {
		w.remove(entries.Delete, w.mapKey(k))
	}
}
