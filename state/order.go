package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/weirstream/weir/internal/keygroup"
)

// A rowSet has a bit for each row.
type rowSet []uint64

func (s rowSet) add(row uint32) { s[row/64] |= 1 << (row % 64) }

func (s rowSet) remove(row uint32) { s[row/64] &^= 1 << (row % 64) }

func (s rowSet) len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

func (s rowSet) all() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(uint32(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// A sortedRow is a key's identity, with its row in ref. For a long key, word holds the eight
// bytes after those that all the long keys share. They decide most comparisons with no look at the key.
type sortedRow struct {
	slot
	group uint16
}

func (r *rowKeys) sortedRow(row uint32, shared int) sortedRow {
	s := *r.keys.at(row)
	if s.long() {
		var next [8]byte
		copy(next[:], r.longKey(row)[shared:])
		s.word = binary.BigEndian.Uint64(next[:])
	}
	return sortedRow{slot{s.word, s.tag, row}, r.group(row)}
}

// sharedPrefix returns how many bytes all the long keys among rows have in common at their start.
func (r *rowKeys) sharedPrefix(rows rowSet) int {
	if !slices.ContainsFunc(r.arenas, func(a arena) bool { return len(a.bytes) > 0 }) {
		return 0
	}
	var prefix []byte
	for row := range rows.all() {
		if !r.keys.at(row).long() {
			continue
		}
		key := r.longKey(row)
		if prefix == nil {
			prefix = key
		}
		for !bytes.HasPrefix(key, prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	return len(prefix)
}

// sortRows returns rows in the order of their entries: by group, by length of key, and by key.
func sortRows(keys *rowKeys, rows rowSet) []sortedRow {
	if rows.len() <= fewRows {
		return sortFewRows(keys, rows)
	}
	ends := make([]uint32, keygroup.Count+1)
	for row := range rows.all() {
		ends[keys.group(row)+1]++
	}
	for group := range keygroup.Count {
		ends[group+1] += ends[group]
	}
	sorted := make([]sortedRow, ends[keygroup.Count])
	shared := keys.sharedPrefix(rows)
	for row := range rows.all() {
		r := keys.sortedRow(row, shared)
		sorted[ends[r.group]] = r
		ends[r.group]++
	}
	for start := uint32(0); int(start) < len(sorted); {
		end := ends[sorted[start].group]
		sortGroup(keys, sorted[start:end])
		start = end
	}
	return sorted
}

// fewRows are quicker to sort than the groups are to count.
const fewRows = 512

func sortFewRows(keys *rowKeys, rows rowSet) (sorted []sortedRow) {
	for row := range rows.all() {
		sorted = append(sorted, keys.sortedRow(row, 0))
	}
	slices.SortFunc(sorted, func(a, b sortedRow) int {
		if a.group != b.group {
			return cmp.Compare(a.group, b.group)
		}
		return keys.compare(a, b)
	})
	return sorted
}

// insertionLimit is the most rows that are quicker to sort by insertion.
const insertionLimit = 96

func sortGroup(keys *rowKeys, rows []sortedRow) {
	if len(rows) > insertionLimit || slices.ContainsFunc(rows, sortedRow.long) {
		slices.SortFunc(rows, keys.compare)
		return
	}
	for i, r := range rows {
		for ; i > 0 && shortBefore(r.slot, rows[i-1].slot); i-- {
			rows[i] = rows[i-1]
		}
		rows[i] = r
	}
}

func shortBefore(a, b slot) bool {
	switch {
	case a.tag>>24 != b.tag>>24:
		return a.tag < b.tag
	case a.word != b.word:
		return a.word < b.word
	}
	return a.tag < b.tag
}

func (r *rowKeys) compare(a, b sortedRow) int {
	switch {
	case a.long() && a.tag == b.tag && a.word != b.word:
		return cmp.Compare(a.word, b.word)
	case a.long() && a.tag == b.tag:
		return bytes.Compare(r.longKey(a.ref), r.longKey(b.ref))
	case a.long() || b.long() || a.word == b.word:
		return cmp.Compare(a.tag, b.tag)
	case shortBefore(a.slot, b.slot):
		return -1
	}
	return 1
}
