// Package entries defines how keyed state is stored, whatever the job's Go types are.
//
// Each value, list element, map entry and timer is one [Entry], whose key is an encoded [Address].
// A [Writer] writes entries to an entry file in order of key, and a [Reader] reads them back.
// A chain of such files holds a copy of each entry and the changes since, and [Merge] reads a chain as one.
//
// docs/reference/savepoint-format.md describes the bytes.
package entries

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Entry is one value, list element, map entry or timer of keyed state, or its removal.
type Entry struct {
	Op Op
	// Key is an encoded [Address].
	Key []byte
	// Value is in the state's schema. A timer's value is its time, as a signed varint.
	Value []byte
	// Expires is the first time at which the entry is gone, or [Never].
	Expires int64
}

// Op says what an entry does to those of earlier files.
type Op uint8

// A Clear comes before any other entry with the same key.
const (
	Put    Op = iota
	Delete    // removes the entry with this key
	Clear     // removes a whole list or map; its key has no Sub
)

// Never is the expiry of an entry with no TTL.
const Never = math.MaxInt64

// Address is the address of an entry. Its encoding is the fields in order, with
// State and Key after their lengths, so that the entries of one state, one range
// of groups or one key lie together. It never starts with 0xff.
type Address struct {
	State []byte
	Group uint16
	Key   []byte
	// Sub is a map's key, or a list position as eight big-endian bytes. Otherwise it is empty.
	Sub []byte
}

// A length is one byte below longLength, or longLength and three more bytes.
const longLength = 0xf0

// Append appends the encoding of k.
func (k Address) Append(dst []byte) []byte {
	return append(AppendGroupAndKey(appendCounted(dst, k.State), k.Group, k.Key), k.Sub...)
}

// StatePrefix returns what the keys of all entries of a state start with.
func StatePrefix(state string) []byte { return appendCounted(nil, []byte(state)) }

// AppendGroupAndKey extends a [StatePrefix] to the prefix of one key's entries.
func AppendGroupAndKey(dst []byte, group uint16, key []byte) []byte {
	return appendCounted(binary.BigEndian.AppendUint16(dst, group), key)
}

func appendCounted(dst, b []byte) []byte {
	if len(b) < longLength {
		return append(append(dst, byte(len(b))), b...)
	}
	return append(binary.BigEndian.AppendUint32(dst, longLength<<24|uint32(len(b))), b...)
}

// ParseAddress splits an encoded key into parts that share its memory.
func ParseAddress(b []byte) (k Address, ok bool) {
	k.State, b, ok = cutCounted(b)
	if !ok || len(b) < 2 {
		return k, false
	}
	k.Group = binary.BigEndian.Uint16(b)
	k.Key, k.Sub, ok = cutCounted(b[2:])
	return k, ok
}

func cutCounted(b []byte) (counted, rest []byte, ok bool) {
	start, n := 1, 0
	switch {
	case len(b) >= 1 && b[0] < longLength:
		n = int(b[0])
	case len(b) >= 4 && b[0] == longLength:
		start, n = 4, int(binary.BigEndian.Uint32(b)&0xffffff)
	default:
		return nil, nil, false
	}
	if start+n > len(b) {
		return nil, nil, false
	}
	return b[start : start+n], b[start+n:], true
}

// InKeyOrder returns states in the order of their entries.
func InKeyOrder(states []*weirpb.State) []*weirpb.State {
	return slices.SortedFunc(slices.Values(states), func(a, b *weirpb.State) int {
		return bytes.Compare(StatePrefix(a.Name), StatePrefix(b.Name))
	})
}
