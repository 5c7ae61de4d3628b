package pebble

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weirstream/weir/state/entries"
	"github.com/weirstream/weir/state/internal/lsm"
)

// Beside its entry, each timer has a key with no value that sorts by time first:
//
//	indexMark, the state's prefix, the time in timeBytes, the rest of the entry's key
const (
	indexMark = 0xff
	timeBytes = 8
	signBit   = 1 << 63

	// leastIndexRun keeps a restore with little memory from writing many tiny tables.
	leastIndexRun = 1 << 20
)

func appendIndexKey(dst, statePrefix []byte, at int64, rest []byte) []byte {
	dst = append(append(dst, indexMark), statePrefix...)
	return append(binary.BigEndian.AppendUint64(dst, uint64(at)^signBit), rest...)
}

func (s *store) Timers(at int64, from entries.Address, visit func(int64, entries.Address) bool) error {
	prefix := entries.StatePrefix(string(from.State))
	start := appendIndexKey(nil, prefix, at, entries.AppendGroupAndKey(nil, from.Group, from.Key))
	timeStart, entryKey := 1+len(prefix), slices.Clone(prefix)
	var malformed error
	err := s.db.Scan(start, lsm.After(start[:timeStart]), func(e *entries.Entry) bool {
		entryKey = append(entryKey[:len(prefix)], e.Key[min(timeStart+timeBytes, len(e.Key)):]...)
		key, ok := entries.ParseAddress(entryKey)
		if !ok {
			malformed = fmt.Errorf("the state database has the malformed timer %q", e.Key)
			return false
		}
		return visit(int64(binary.BigEndian.Uint64(e.Key[timeStart:])^signBit), key)
	})
	return cmp.Or(err, malformed)
}

// A timerIndex gathers changes to the index keys, to sort them.
type timerIndex struct {
	prefixes [][]byte // of the timer states
	changes  []indexChange
	rests    []byte
}

type indexChange struct {
	at int64
	// rests[start:][:size] is the entry's key after the state's prefix.
	start int
	size  uint32
	state uint16
	op    entries.Op
}

const indexChangeBytes = 24

func newTimerIndex(states []string) *timerIndex {
	x := &timerIndex{}
	for _, name := range states {
		x.prefixes = append(x.prefixes, entries.StatePrefix(name))
	}
	slices.SortFunc(x.prefixes, bytes.Compare)
	return x
}

// add indexes e if it sets a timer.
func (x *timerIndex) add(e *entries.Entry) {
	if e.Op == entries.Put && len(x.prefixes) > 0 {
		at, _ := binary.Varint(e.Value)
		x.record(entries.Put, e.Key, at)
	}
}

func (x *timerIndex) remove(key []byte, was int64) { x.record(entries.Delete, key, was) }

func (x *timerIndex) record(op entries.Op, key []byte, at int64) {
	for i, prefix := range x.prefixes {
		if rest, ok := bytes.CutPrefix(key, prefix); ok {
			x.changes = append(x.changes, indexChange{at, len(x.rests), uint32(len(rest)), uint16(i), op})
			x.rests = append(x.rests, rest...)
		}
	}
}

func (x *timerIndex) bytes() int { return cap(x.changes)*indexChangeBytes + cap(x.rests) }

// writeTo writes the changes in order, and forgets them.
func (x *timerIndex) writeTo(run *lsm.Run) error {
	changes, rests := x.changes, x.rests
	x.changes, x.rests = nil, nil
	// The changes of each state were recorded in order of key, so sorting equal times by start sorts them by key.
	slices.SortFunc(changes, func(a, b indexChange) int {
		switch {
		case a.state != b.state:
			return cmp.Compare(a.state, b.state)
		case a.at != b.at:
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Compare(a.start, b.start)
	})
	e := entries.Entry{Expires: entries.Never}
	for _, c := range changes {
		e.Op, e.Key = c.op, appendIndexKey(e.Key[:0], x.prefixes[c.state], c.at, rests[c.start:][:c.size])
		if err := run.Write(&e); err != nil {
			return err
		}
	}
	return nil
}
