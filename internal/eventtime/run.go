package eventtime

import "time"

// Run judges the timestamps of the records that a source is emitting from one split.
// A watermark never goes back, so no doubtful timestamp may move it.
//
// It is the only part of event time that sees every record, so [Run.Add] does as little as it can.
type Run struct {
	maxAhead int64
	// A timestamp from floor to horizon needs no closer look. The horizon may be out of date.
	floor, horizon int64

	// latest is the split's latest timestamp that counts toward the watermark.
	latest int64
	// disorder is the furthest that a record has been behind latest.
	disorder int64
	// ahead is how far the last record that did not count was ahead of the wall clock, or zero.
	ahead int64
}

// NewRun returns the run that a source uses for all its splits in turn.
//
// floor is NoWatermark, unless the source had ended and time has gone on without it.
// Then it is how far time has come, and a split that starts earlier would be late for ever.
func (s *Source) NewRun(floor int64) Run {
	return Run{maxAhead: s.settings.MaxAhead, floor: floor, horizon: NoWatermark, latest: NoWatermark}
}

// Begin starts a run of a split's records.
func (r *Run) Begin(sp *Split) { r.latest, r.disorder, r.ahead = sp.Latest, 0, 0 }

// Add takes in a timestamp and returns true, unless the timestamp must go to [Run.Examine].
func (r *Run) Add(stamp int64) bool {
	switch {
	case stamp <= r.latest:
		r.disorder = max(r.disorder, r.latest-stamp)
	case r.floor <= stamp && stamp <= r.horizon:
		r.latest = stamp
	default:
		return false
	}
	return true
}

// Verdict is what a closer look makes of a timestamp.
type Verdict int

const (
	// Counts says that the timestamp has moved the watermark.
	Counts Verdict = iota
	// Ahead says that the timestamp is too far ahead of the wall clock. The record goes on, and the watermark stays.
	Ahead
	// BelowFloor says that the record would be late, since time went on after the source had ended.
	BelowFloor
)

// Examine takes in a timestamp that Add would not, given a fresh reading of the wall clock.
func (r *Run) Examine(stamp, wall int64) Verdict {
	if stamp < r.floor {
		return BelowFloor
	}
	r.horizon = wall + r.maxAhead
	if stamp > r.horizon {
		r.ahead = stamp - wall
		return Ahead
	}
	r.latest = stamp
	return Counts
}

// EndRun moves a split's watermark by the timestamps of a run.
func (s *Source) EndRun(sp *Split, r *Run, now time.Time) {
	s.noteClues(sp, r)
	sp.reach(r.latest, now)
}

// RestoredLatest returns the latest timestamp that a restored split goes on from. The first release
// stored timestamps that were never checked against the wall clock, so those are checked now.
func (s *Source) RestoredLatest(stored int64, checked bool, wall int64, rewindTo *int64) int64 {
	if !checked && stored > wall+s.settings.MaxAhead {
		return NoWatermark
	}
	return Restored(stored, rewindTo, true)
}
