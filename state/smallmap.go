package state

// Most maps are small: a few windows or counters for each key. This file has fast paths for such maps. Each
// falls back on the general code in maps.go when it does not apply.

// small returns the current key's map, if it is all in memory as one leaf with no expiry. Its keys must be integers.
func (m *maps[C]) small() *cell[tree[C]] {
	if row := m.t.row; int(row/pageRows) < len(m.pages) {
		if c := m.at(row); c.val.more == nil && (!m.t.cold || c.stamp&(known|partial) == known) {
			return c
		}
	}
	return nil
}

func (m *maps[C]) getSmall(word uint64) (value C, ok bool) {
	c := m.small()
	if c == nil {
		return m.get(mapKey{word: word})
	}
	items := c.val.items
	if i := position(items, word); i < len(items) && items[i].word == word {
		return items[i].val, true
	}
	return value, false
}

// editable returns a small map that this epoch has changed already, so that it can change in place.
func (m *maps[C]) editable() *cell[tree[C]] {
	if c := m.small(); c != nil && c.stamp >= m.t.epoch && c.val.epoch == m.t.epoch {
		return c
	}
	return nil
}

func (m *maps[C]) setSmall(word uint64, value C) {
	c := m.editable()
	if c == nil {
		m.set(mapKey{word: word}, value)
		return
	}
	n := &c.val.node
	i := position(n.items, word)
	if i == len(n.items) || n.items[i].word != word {
		if len(n.items) == fanout || m.t.bytes > m.t.limit {
			m.set(mapKey{word: word}, value)
			return
		}
		n.insert(i, mapKey{word: word})
		n.fresh |= 1 << i
		c.stamp |= present
		c.val.count++
		m.t.size++
		m.t.bytes += m.itemBytes
	}
	n.items[i].val = value
	n.dirty |= 1 << i
}

func (m *maps[C]) deleteSmall(word uint64) {
	if c := m.editable(); c != nil {
		n := &c.val.node
		if i := position(n.items, word); i < len(n.items) && n.items[i].word == word && n.fresh>>i&1 != 0 {
			n.erase(i, i+1)
			if len(n.items) == 0 {
				c.stamp = emptied(c.stamp)
			}
			c.val.count--
			m.t.size--
			m.t.bytes -= m.itemBytes
			return
		}
	}
	m.delete(mapKey{word: word})
}

// replaceSmall changes the key and value of an entry that was never saved, if it can keep its place.
func (m *maps[C]) replaceSmall(old, word uint64, value C) (done bool) {
	c := m.editable()
	if c == nil {
		return false
	}
	n := &c.val.node
	i, last := position(n.items, old), len(n.items)-1
	if i > last || n.items[i].word != old || n.fresh>>i&1 == 0 ||
		i > 0 && n.items[i-1].word >= word || i < last && n.items[i+1].word <= word {
		return false
	}
	n.items[i].word, n.items[i].val = word, value
	return true
}

// eachSmall walks by index for as long as the map is small, and searches again only if the loop has moved its entries.
func (m *Map[MK, T]) eachSmall(first uint64, yield func(MK, T) bool) {
	last, begun := first, false
	for i, c := 0, m.flat.small(); c != nil; c = m.flat.small() {
		items := c.val.items
		if !begun || i >= len(items) || items[i].word != last {
			i = position(items, last)
		}
		if begun && i < len(items) && items[i].word == last {
			i++
		}
		if i == len(items) {
			return
		}
		last, begun = items[i].word, true
		if !yield(m.key.FromWord(last), items[i].val) {
			return
		}
	}
	m.each(course{key: mapKey{word: last}, begun: begun}, true, yield)
}
