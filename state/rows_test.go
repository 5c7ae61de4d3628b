package state

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state/entries"
)

func bareRows(t *testing.T) *rows {
	return &NewTable(keygroup.RangeOf(0, 1), new(Clock), func(err error) { t.Fatal(err) }).rows
}

// randomKey has few letters, so that keys often repeat or differ only in trailing zeros.
func randomKey(random *rand.Rand) []byte {
	key := make([]byte, random.IntN(15))
	for i := range key {
		key[i] = 0xff * byte(random.IntN(2))
	}
	return key
}

func TestRowsAgreeWithAPlainMap(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), bareRows(t)
	rowOf, keyOf := map[string]uint32{}, map[uint32]string{}
	for step := range 100_000 {
		key := randomKey(random)
		row := r.of(key)
		want, old := rowOf[string(key)]
		if _, taken := keyOf[row]; old && row != want || !old && taken || !bytes.Equal(r.appendKey(nil, row), key) {
			t.Fatalf("step %d: key %x has row %d, which holds %x; want %d, %v", step, key, row, r.appendKey(nil, row), want, old)
		}
		rowOf[string(key)], keyOf[row] = row, string(key)
		if step%500 != 0 {
			continue
		}
		var busy [pageRows]bool
		page := random.IntN(len(r.arenas))
		for i := range busy {
			row := uint32(page*pageRows + i)
			busy[i] = random.IntN(3) == 0
			if !busy[i] {
				if key, ok := keyOf[row]; ok {
					delete(rowOf, key)
					delete(keyOf, row)
				}
			}
		}
		r.release(page, &busy)
		if r.count != len(rowOf) {
			t.Fatalf("step %d: the index has %d keys, want %d", step, r.count, len(rowOf))
		}
	}
}

func TestLongKeysWithOneHashStayApart(t *testing.T) {
	r, a, b := bareRows(t), []byte("the first long key"), []byte("the other long key")
	id := r.identify(a)
	find := func(key []byte) uint32 { return r.find(id, r.home(id), key) }
	if first, other := find(a), find(b); first == other || find(a) != first || find(b) != other {
		t.Fatalf("the keys have the rows %d and %d, and then %d and %d", first, other, find(a), find(b))
	}
}

func TestRowsSortAsTheirEntries(t *testing.T) {
	random, r := rand.New(rand.NewPCG(3, 4)), bareRows(t)
	for _, size := range []int{10, insertionLimit, 500} {
		for _, longest := range []int{inlineBytes, 20} {
			for _, prefix := range []string{"", "customer-000"} {
				chosen := make(rowSet, 1000)
				for chosen.len() < size {
					if key := randomKey(random); len(key) <= longest {
						chosen.add(r.of(append([]byte(prefix), key...)))
					}
				}
				var group []sortedRow
				shared := r.sharedPrefix(chosen)
				for row := range chosen.all() {
					group = append(group, r.sortedRow(row, shared))
				}
				sortGroup(&r.rowKeys, group)
				entryKey := func(row sortedRow) []byte { return entries.AppendGroupAndKey(nil, 0, r.appendKey(nil, row.ref)) }
				if !slices.IsSortedFunc(group, func(a, b sortedRow) int { return bytes.Compare(entryKey(a), entryKey(b)) }) {
					t.Fatalf("%d keys of up to %d bytes after %q are out of order", size, longest, prefix)
				}
			}
		}
	}
}
