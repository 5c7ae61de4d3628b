// Package keygroup maps keys to groups, and groups to the subtasks that own them.
//
// Snapshots are laid out by group, so a key's group is fixed for ever.
package keygroup

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

const bits = 15

// Count is the number of key groups in every job.
const Count = 1 << bits

// Of returns the group of an encoded key.
func Of(encodedKey []byte) uint16 {
	if len(encodedKey) == 8 {
		return OfWord(binary.BigEndian.Uint64(encodedKey))
	}
	return uint16(xxh3.Hash(encodedKey) % Count)
}

// OfWord returns the group of the eight-byte key that reads as w, big-endian.
// The hash is the finalizer of SplitMix64.
func OfWord(w uint64) uint16 {
	w = (w ^ w>>30) * 0xbf58476d1ce4e5b9
	w = (w ^ w>>27) * 0x94d049bb133111eb
	return uint16((w ^ w>>31) % Count)
}

// Owner returns the subtask whose range holds the group.
func Owner(group uint16, parallelism int) int {
	return int(group) * parallelism >> bits
}

// Range is the groups from Start up to, but not including, End.
type Range struct{ Start, End int }

// RangeOf returns the groups that a subtask owns. Parallelism is from 1 to Count.
func RangeOf(subtask, parallelism int) Range {
	first := func(subtask int) int { return (subtask*Count + parallelism - 1) / parallelism }
	return Range{first(subtask), first(subtask + 1)}
}

// Contains reports whether g is in r.
func (r Range) Contains(g uint16) bool { return r.Start <= int(g) && int(g) < r.End }

// Overlaps reports whether any group is in both ranges.
func (r Range) Overlaps(o Range) bool { return max(r.Start, o.Start) < min(r.End, o.End) }

// Intersect returns the groups in both ranges, or the zero Range if there are none.
func (r Range) Intersect(o Range) Range {
	if !r.Overlaps(o) {
		return Range{}
	}
	return Range{max(r.Start, o.Start), min(r.End, o.End)}
}
