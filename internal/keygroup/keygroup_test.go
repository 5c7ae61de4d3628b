package keygroup

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
)

// Snapshots are laid out by these groups. The lengths reach each branch of XXH3.
func TestGroupsNeverChange(t *testing.T) {
	for length, want := range map[int]uint16{
		0: 5314, 1: 15913, 3: 17244, 4: 28952, 7: 25003, 8: 2916, 9: 21465, 16: 17542,
		17: 11324, 128: 14884, 129: 23437, 240: 29922, 241: 130, 5000: 31279,
	} {
		if got := Of([]byte(strings.Repeat("weir", length)[:length])); got != want {
			t.Errorf("the key of %d bytes is in group %d, want %d", length, got, want)
		}
	}
	// SplitMix64, seeded with zero, first returns 0xe220a8397b1dcdaf.
	if got := OfWord(0x9e3779b97f4a7c15); got != 0xe220a8397b1dcdaf%Count {
		t.Errorf("the word is in group %d", got)
	}
}

func TestRangesTileTheGroups(t *testing.T) {
	for _, parallelism := range []int{1, 2, 3, 7, 64, 1000, Count - 1, Count} {
		next := 0
		for subtask := range parallelism {
			r := RangeOf(subtask, parallelism)
			if size := r.End - r.Start; r.Start != next || size < Count/parallelism || size > Count/parallelism+1 {
				t.Fatalf("subtask %d of %d has %v, after group %d", subtask, parallelism, r, next)
			}
			for ; next < r.End; next++ {
				if g := uint16(next); Owner(g, parallelism) != subtask || !r.Contains(g) {
					t.Fatalf("group %d of %v goes to subtask %d of %d", g, r, Owner(g, parallelism), parallelism)
				}
			}
		}
		if next != Count {
			t.Errorf("%d subtasks own %d groups", parallelism, next)
		}
	}
}

func TestIntersect(t *testing.T) {
	r := Range{2, 6}
	for other, want := range map[Range]Range{{0, 2}: {}, {6, 9}: {}, {3, 3}: {}, {0, 3}: {2, 3}, {5, 9}: {5, 6}, {0, 9}: r} {
		if got := r.Intersect(other); got != want || r.Overlaps(other) != (want != Range{}) {
			t.Errorf("%v and %v share %v, want %v", r, other, got, want)
		}
	}
	if r.Contains(1) || r.Contains(6) {
		t.Errorf("%v holds a neighbour", r)
	}
}

func TestRegularKeysSpreadEvenly(t *testing.T) {
	const parallelism, each = 12, 4000
	for name, key := range map[string]func(uint64) []byte{
		"counting":  func(i uint64) []byte { return binary.BigEndian.AppendUint64(nil, i) },
		"high bits": func(i uint64) []byte { return binary.BigEndian.AppendUint64(nil, i<<44) },
		"8 digits":  func(i uint64) []byte { return fmt.Appendf(nil, "%08d", i) },
		"names":     func(i uint64) []byte { return fmt.Appendf(nil, "user-%d", i) },
	} {
		var load [parallelism]int
		for i := range uint64(parallelism * each) {
			load[Owner(Of(key(i)), parallelism)]++
		}
		for _, n := range load {
			if n < each*0.93 || n > each*1.07 {
				t.Errorf("%s: the subtasks get %v", name, load)
				break
			}
		}
	}
}
