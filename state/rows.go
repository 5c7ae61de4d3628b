package state

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/keygroup"
)

// rowKeys holds the key of each row. A free row has the zero slot.
type rowKeys struct {
	keys   paged[slot]
	arenas []arena // one for each page
}

// An arena holds the long keys of a page. Its bytes never change, so images share them.
type arena struct {
	bytes []byte
	dead  int
}

func (r *rowKeys) longKey(row uint32) []byte {
	s := r.keys.at(row)
	return r.arenas[row/pageRows].bytes[s.ref:][:s.tag-longKey]
}

// touchLongKeys reads from the long keys among rows, so that their cache misses overlap.
func (r *rowKeys) touchLongKeys(rows []uint32) (sum uint64) {
	for _, row := range rows {
		sum += uint64(r.keys.at(row).ref)
	}
	for _, row := range rows {
		if r.keys.at(row).long() {
			sum += touchBytes(r.longKey(row))
		}
	}
	return sum
}

func (r *rowKeys) appendKey(dst []byte, row uint32) []byte {
	if s := *r.keys.at(row); !s.long() {
		return appendShort(dst, s)
	}
	return append(dst, r.longKey(row)...)
}

func (r *rowKeys) group(row uint32) uint16 {
	switch s := *r.keys.at(row); {
	case s.tag == wordTag:
		return keygroup.OfWord(s.word)
	case s.long():
		return keygroup.Of(r.longKey(row))
	default:
		var buf [16]byte
		return keygroup.Of(appendShort(buf[:0], s))
	}
}

func (r *rowKeys) frozen() rowKeys { return rowKeys{r.keys.frozen(), slices.Clone(r.arenas)} }

// rows gives each key a row.
type rows struct {
	rowKeys
	index
	t    *Table
	used uint32 // rows from here on have never had a key
	free []uint32
}

func (r *rows) init(t *Table) {
	*r = rows{t: t, index: newIndex(), rowKeys: rowKeys{keys: paged[slot]{table: t}}}
}

// reserve makes room in the index for n more keys.
func (r *rows) reserve(n int) {
	before := len(r.slots)
	r.index.reserve(n)
	r.t.bytes += (len(r.slots) - before) * slotBytes
}

// of returns the row of key, which it adds if it is new.
func (r *rows) of(key []byte) uint32 {
	r.reserve(1)
	id := r.identify(key)
	return r.find(id, r.home(id), key)
}

// find is [rows.of] for a key whose room is reserved. It needs the key's bytes only if it is long.
func (r *rows) find(id slot, home uint, key []byte) uint32 {
	for i := r.probe(id, home); ; i = r.probe(id, i+1) {
		s := &r.slots[i]
		if s.tag == 0 {
			*s = slot{id.word, id.tag, r.add(id, key)}
			r.count++
			return s.ref
		}
		if !id.long() || bytes.Equal(r.longKey(s.ref), key) {
			return s.ref
		}
	}
}

func (r *rows) add(id slot, key []byte) (row uint32) {
	if n := len(r.free); n > 0 {
		row, r.free = r.free[n-1], r.free[:n-1]
	} else {
		if r.used%pageRows == 0 {
			r.addPage()
		}
		row = r.used
		r.used++
	}
	if id.long() {
		a := &r.arenas[row/pageRows]
		before := cap(a.bytes)
		id.ref, a.bytes = uint32(len(a.bytes)), append(a.bytes, key...)
		r.t.bytes += cap(a.bytes) - before
	}
	*r.keys.own(row) = id
	if !r.t.groups.Contains(r.group(row)) {
		r.t.fail(fmt.Errorf("key %s belongs to another subtask; the key function must give the same key each time it sees a record", r.t.showKey(r.appendKey(nil, row))))
	}
	r.t.credit += sweepPace
	return row
}

func (r *rows) addPage() {
	if r.used >= noRow-pageRows {
		r.t.fail(errors.New("a subtask has too many keys in memory; raise the parallelism, or use the pebble backend"))
	}
	r.arenas = append(r.arenas, arena{})
	r.keys.grow(len(r.arenas))
	for _, c := range r.t.columns {
		c.grow(len(r.arenas))
	}
}

// release frees the rows of a page that are not busy.
func (r *rows) release(page int, busy *[pageRows]bool) {
	first, freed := uint32(page*pageRows), len(r.free)
	for i, s := range r.keys.pages[page].rows {
		if !busy[i] && s.tag != 0 {
			r.free = append(r.free, first+uint32(i))
			r.t.touched += r.slots[r.home(s)].word
		}
	}
	a := &r.arenas[page]
	for _, row := range r.free[freed:] {
		s := r.keys.own(row)
		if s.long() {
			a.dead += int(s.tag - longKey)
		}
		r.remove(slot{s.word, s.tag, row})
		*s = slot{}
	}
	if a.dead > len(a.bytes)/2 {
		r.compact(a, first)
	}
}

// compact replaces the arena of the page that starts at first with one that has no dead keys.
func (r *rows) compact(a *arena, first uint32) {
	kept := make([]byte, 0, len(a.bytes)-a.dead)
	for row := first; row < first+pageRows; row++ {
		if r.keys.at(row).long() {
			key := r.longKey(row)
			r.keys.own(row).ref, kept = uint32(len(kept)), append(kept, key...)
		}
	}
	r.t.bytes += cap(kept) - cap(a.bytes)
	*a = arena{bytes: kept}
}
