package state

import (
	"math"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
)

// UsesEventTime reports whether the watermark changes an operator's state, by firing timers or expiring entries.
func UsesEventTime(operator *weirpb.Operator) bool {
	return slices.ContainsFunc(operator.GetStates(), func(s *weirpb.State) bool {
		return s.Kind == weirpb.State_EVENT_TIMER || s.TtlByEventTime
	})
}

// Watermark returns what a stored watermark is after the restore.
func (from Source) Watermark(stored int64) int64 {
	switch {
	case from.RewindTo != nil:
		return min(stored, *from.RewindTo)
	case stored == math.MaxInt64 && !UsesEventTime(from.Operator):
		return math.MinInt64 // Its input had ended, but nothing came of that, so it can take new input.
	}
	return stored
}

// rewindsTTL reports whether a clock goes back that entries expire by. The restore must
// then leave out the entries that had expired, or they would come back.
func (from Source) rewindsTTL() bool {
	return from.RewindTo != nil && slices.ContainsFunc(from.Operator.GetStates(), func(s *weirpb.State) bool { return s.TtlMicros != 0 })
}

// TTLClock returns the time by which wall-clock TTLs go, and whether the table has any.
func (t *Table) TTLClock() (int64, bool) {
	return t.wallTime(), slices.ContainsFunc(t.columns, func(c column) bool { return c.declared().ttl != 0 && !c.declared().TtlByEventTime })
}
