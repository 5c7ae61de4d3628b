package state

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/internal/plan"
)

// Watermark returns what a stored watermark is after the restore.
func (from Source) Watermark(stored int64) int64 {
	return eventtime.Restored(stored, from.RewindTo, plan.UsesEventTime(from.Operator))
}

// rewindsTTL reports whether the restore sets back a clock by which entries expire. The restore must then leave
// out the entries that had expired, or they would come back.
func (from Source) rewindsTTL() bool {
	return from.RewindTo != nil && slices.ContainsFunc(from.Operator.GetStates(), func(s *weirpb.State) bool { return s.TtlMicros != 0 })
}

// TTLClock returns the time by which wall-clock TTLs go, and whether the table has any.
func (t *Table) TTLClock() (int64, bool) {
	return t.WallTime(), slices.ContainsFunc(t.columns, func(c column) bool { return c.declared().ttl != 0 && !c.declared().TtlByEventTime })
}
