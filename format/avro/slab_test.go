package avro_test

import (
	"encoding/binary"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"pgregory.net/rapid"
)

func TestSlicesOfDifferentRecordsStayApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		decode := decoderOf[[]int64](`{"type":"array","items":"long"}`)
		// A writer may cut an array into any number of blocks.
		blocks := rapid.SliceOfN(rapid.SliceOfN(rapid.Int64Range(1, 99), 1, 80), 0, 3)
		var got, want [][]int64
		for _, array := range rapid.SliceOf(blocks).Draw(t, "arrays") {
			var message []byte
			for _, block := range array {
				message = binary.AppendVarint(message, int64(len(block)))
				for _, n := range block {
					message = binary.AppendVarint(message, n)
				}
			}
			var slice []int64
			if err := decode(append(message, 0), &slice); err != nil {
				t.Fatal(err)
			}
			got, want = append(got, slice), append(want, append(slices.Concat(array...), -1))
		}
		for i := range got {
			got[i] = append(got[i], -1)
		}
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestAKeptRecordDoesNotHoldAllThatFollow(t *testing.T) {
	type tree struct{ Children []tree }
	text := record(typed("Children", `{"type":"array","items":"R"}`))
	decode := decoderOf[tree](text)
	next := func(depth int) (read tree) {
		// Each array starts with a block of one child, and ends with a zero.
		message := strings.Repeat("\x02", depth) + strings.Repeat("\x00", depth+1)
		if err := decode([]byte(message), &read); err != nil {
			t.Fatal(err)
		}
		return read
	}
	// With these depths, no record would end just where a slab's array does.
	kept := next(1)
	var later []weak.Pointer[tree]
	for range 1000 {
		later = append(later, weak.Make(&next(60).Children[0]))
	}
	runtime.GC()
	held := slices.DeleteFunc(later, func(p weak.Pointer[tree]) bool { return p.Value() == nil })
	if len(held) > 50 {
		t.Errorf("%d later records are still in memory", len(held))
	}
	runtime.KeepAlive(kept)
}
