package state

import (
	"math"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/state/entries"
)

// Clock holds the times that a table goes by, in microseconds since the Unix epoch. The task writes it, and the
// table reads it.
type Clock struct {
	// Wall may be coarse.
	Wall int64
	// Watermark is math.MinInt64 until there is one.
	Watermark int64
	// Record is the timestamp of the current record.
	Record int64
}

// times keeps both clocks from going back, also across a restore, so that what has expired stays so.
type times struct {
	clock *Clock
	wall  int64 // the latest seen
	// restored holds the watermarks that were restored, by range of groups. It covers all the table's groups in
	// order, or is empty.
	restored        []*weirpb.KeyedSnapshot_Watermark
	highestRestored int64
}

// Watermark returns the watermark that decides lateness for the current key:
// the clock's, or the one restored for the key's group if that is later.
// With no key selected it is the clock's.
func (t *Table) Watermark() int64 {
	if t.clock.Watermark >= t.highestRestored || t.row == noRow {
		return t.clock.Watermark
	}
	return t.watermarkOf(t.row)
}

func (t *Table) watermarkOf(row uint32) int64 {
	if t.clock.Watermark >= t.highestRestored {
		return t.clock.Watermark
	}
	return max(t.clock.Watermark, entries.WatermarkOf(t.restored, t.rows.group(row)))
}

// RestoredWatermark returns the least watermark restored for any group, or math.MinInt64.
func (t *Table) RestoredWatermark() int64 {
	least := t.highestRestored
	for _, mark := range t.restored {
		least = min(least, mark.Micros)
	}
	return least
}

// watermarks returns how far event time has come, in as few ranges as it takes.
func (t *Table) watermarks() (marks []*weirpb.KeyedSnapshot_Watermark) {
	if len(t.restored) == 0 {
		return extendWatermarks(nil, t.groups.Start, t.groups.End, t.clock.Watermark)
	}
	for _, mark := range t.restored {
		marks = extendWatermarks(marks, int(mark.Groups.Start), int(mark.Groups.End), max(mark.Micros, t.clock.Watermark))
	}
	return marks
}

func extendWatermarks(marks []*weirpb.KeyedSnapshot_Watermark, start, end int, micros int64) []*weirpb.KeyedSnapshot_Watermark {
	if n := len(marks); n > 0 && marks[n-1].Micros == micros {
		marks[n-1].Groups.End = uint32(end)
		return marks
	}
	return append(marks, &weirpb.KeyedSnapshot_Watermark{Groups: &weirpb.KeyGroups{Start: uint32(start), End: uint32(end)}, Micros: micros})
}

// WallTime returns the latest time that the wall clock has shown, in this attempt or at the restored checkpoint.
func (t *Table) WallTime() int64 {
	t.wall = max(t.wall, t.clock.Wall)
	return t.wall
}

// now returns the time up to which a row's entries have expired.
func (d *declaration) now(row uint32) int64 {
	if d.ttl == 0 {
		return math.MinInt64
	}
	return d.clockOf(row)
}

func (d *declaration) clockOf(row uint32) int64 {
	if d.TtlByEventTime {
		return min(d.t.watermarkOf(row), entries.Never-1)
	}
	return d.t.WallTime()
}

// expiry returns when an entry that is written now expires.
func (d *declaration) expiry() int64 {
	switch {
	case d.ttl == 0:
		return entries.Never
	case d.TtlByEventTime:
		return later(d.t.clock.Record, d.ttl)
	}
	return later(d.t.WallTime(), d.ttl)
}

// later adds a positive ttl to a time, without overflow.
func later(at, ttl int64) int64 { return min(at, entries.Never-ttl) + ttl }
