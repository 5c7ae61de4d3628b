package stream

import "math"

// AsOf pairs each left record with the row that its key had in a changing table at the record's time, or with nil if it
// had none. A change counts from its own time on. The result has the record's time, and comes when the watermark is past that.
//
// Both sides need event time, so give the rows of a table's first copy a time before all records.
// For a table with no event time, use [Lookup]. A left record is late if it is behind the watermark. A change that is
// behind it is counted as "late_changes", and still applies to the records that are not out yet.
//
// keep says how long a row, or its deletion, is kept after its change: it is [KeepForever], a [TTL] or an [EventTimeTTL].
func AsOf[K comparable, L, R any](j Joined[K, L, Change[R]], id string, keep StateOption, options ...Option) Stream[Pair[L, *R]] {
	return process(j.left, "AsOf", id, func(s *Scope[K], emit func(Pair[L, *R])) func(L) error {
		j.mustBeTimed(s.Subtask)
		clock, waiting := s.op.Clock, newWaitingRoom[L](s)
		table := versions[R]{NewMap[int64, Change[R]](s, "versions", mustKeep(s.Subtask, keep))}
		pair := func(record L) { emit(Pair[L, *R]{record, table.rowAt(clock.Record)}) }
		waiting.due = newAlarm(s, func(at int64) int64 { return waiting.release(at, pair) })

		// A timer of its own spares each record the search for old versions.
		tidy := newNamedAlarm(s, "tidy", false, table.tidy)
		lateChanges := s.Counter("late_changes")
		if j.lateRight.side != nil {
			j.lateRight.side.Emitter(s) // No change goes there, but the job may read the side output.
		}
		Input(s, j.right, func(change Change[R]) error {
			if clock.Record < s.table.Watermark() {
				lateChanges.Add(1)
			}
			table.byTime.Set(clock.Record, change)
			tidy.by(clock.Record + 1)
			return nil
		})
		return orLate(waiting.add, j.lateLeft.handler(s.Subtask))
	}, options...)
}

// versions holds the changes of each key's row. Of two with the same time, it keeps the one that came last.
type versions[R any] struct{ byTime *MapState[int64, Change[R]] }

func (v versions[R]) rowAt(t int64) *R {
	if _, change, ok := v.byTime.Floor(t); ok && !change.Deleted {
		return &change.Row
	}
	return nil
}

// tidy drops the changes that no record needs any more at a watermark. The records just before the watermark
// may still be waiting. It returns the watermark at which it has more to do, or never.
func (v versions[R]) tidy(watermark int64) (next int64) {
	// The current change stays even if it is a deletion. Otherwise an older change that comes late would bring the row back.
	if current, _, ok := v.byTime.Floor(watermark - 1); ok {
		v.byTime.DeleteRange(math.MinInt64, current)
	}
	if next, _, ok := v.byTime.Ceiling(watermark); ok {
		return next + 1
	}
	return never
}
