package eventtime

import (
	"math"
	"time"
)

const (
	// Earliest is the start of the year 1. No timestamp is before it.
	Earliest int64 = -62135596800_000000
	// Latest is the end of the year 9999. No timestamp is after it, which leaves room to add any duration.
	Latest int64 = 253402300799_999999

	// NoWatermark is the watermark of a stream that has promised nothing yet.
	NoWatermark int64 = math.MinInt64
	// EndOfTime is the watermark once no record with event time can follow.
	EndOfTime int64 = math.MaxInt64

	// Unstamped is the timestamp of a record whose sender cannot know which times are still on time.
	// The receiver replaces it with the earliest time that is not late.
	Unstamped int64 = math.MinInt64
)

// InRange reports whether t can be a timestamp.
func InRange(t time.Time) bool {
	seconds := t.Unix()
	return Earliest/1e6 <= seconds && seconds <= Latest/1e6
}

// Clamp returns t in microseconds. A time that is out of range gives the nearer end of the range.
func Clamp(t time.Time) int64 {
	switch {
	case InRange(t):
		return t.UnixMicro()
	case t.Unix() < 0:
		return Earliest
	}
	return Latest + 1
}

// Time returns microseconds as a time in UTC. NoWatermark gives the zero time, and EndOfTime the year 10000.
func Time(micros int64) time.Time {
	return time.UnixMicro(min(max(micros, Earliest), Latest+1)).UTC()
}

// Restored returns what an operator's stored watermark is after a restore. rewindTo is nil unless the
// user has asked to set time back. usesTime says that the watermark fires the operator's timers or expires its entries.
func Restored(stored int64, rewindTo *int64, usesTime bool) int64 {
	switch {
	case rewindTo != nil:
		return min(stored, *rewindTo)
	case stored == EndOfTime && !usesTime:
		// The operator's input had ended, but that changed none of its state. So it can take new input.
		return NoWatermark
	}
	return stored
}
