package state

// deleteRange removes the entries from first up to end, which it leaves.
func (m *maps[C]) deleteRange(first, end mapKey) {
	if m.cell().stamp&partial != 0 {
		for w := (walk[C]{course: course{key: first}}); m.step(&w) && w.key.compare(end) < 0; {
			m.delete(w.key)
		}
		return
	}
	for row := m.t.row; ; {
		leaf, from := m.at(row).val.seek(first, false)
		if leaf == nil {
			return
		}
		to, _ := leaf.search(end)
		if to <= from {
			return
		}
		// The first entry goes last and by itself, since that may empty the leaf.
		k, more := leaf.key(from), to == len(leaf.items) && m.at(row).val.inner()
		if to > from+1 {
			m.removeItems(row, k, from+1, to)
		}
		m.remove(row, k)
		if !more {
			return
		}
	}
}

// removeItems takes the items in [from, to) out of the leaf that holds k, which stays.
func (m *maps[C]) removeItems(row uint32, k mapKey, from, to int) {
	c := m.edit(row)
	leaf := c.val.ownLeaf(m.t, k)
	for i := from; i < to; i++ {
		m.discount(leaf, i)
		if leaf.fresh>>i&1 == 0 {
			m.recordRemoval(c, leaf.key(i))
		}
	}
	leaf.erase(from, to)
	c.val.count -= uint32(to - from)
}

// len returns the number of live entries.
func (m *maps[C]) len() int {
	c := m.cell()
	if c.stamp&partial == 0 && m.ttl == 0 {
		return int(c.val.count)
	}
	n, counted := m.lengths[m.t.row]
	if counted {
		return n
	}
	for w := (walk[C]{}); m.step(&w); {
		n++
	}
	if m.ttl == 0 && m.at(m.t.row).stamp&partial != 0 {
		if m.lengths == nil {
			m.lengths = map[uint32]int{}
		}
		m.lengths[m.t.row] = n
	}
	return n
}

// recount keeps the length of a partial map right, if it is known. The map is about to have so many entries under
// k, which is one or none.
func (m *maps[C]) recount(k mapKey, entries int) {
	if _, counted := m.lengths[m.t.row]; !counted {
		return
	}
	leaf, i, found := m.at(m.t.row).val.find(k)
	if !found {
		leaf, i, _ = m.fetchEntry(k)
	}
	if leaf.expiry(i) != deleted {
		entries--
	}
	m.lengths[m.t.row] += entries
}
