package eventtime

import (
	"slices"
	"time"
)

const (
	// TickInterval is how often [Source.Tick] must be called.
	TickInterval = 200 * time.Millisecond
	// longTick is a time between two ticks which shows that the process did not run meanwhile.
	longTick = 5 * TickInterval
)

// Tick counts how long each split has been quiet, and moves the watermarks that follow the wall clock.
//
// It counts in ticks and not by the clock, so that a process that was frozen does not wake to find all its splits idle.
func (s *Source) Tick(now time.Time, wall int64) {
	// After a freeze the wall clock has run on, and the readers have yet to find what came meanwhile.
	if s.settings.FollowsClock && wall-s.lastTick > longTick.Microseconds() {
		s.quiet = 0
		for _, sp := range s.turns.open {
			sp.quiet = 0
		}
	}
	s.lastTick = wall

	for _, sp := range s.turns.open {
		if !sp.looking() {
			continue
		}
		sp.quiet += TickInterval
		if s.settings.followsClock(sp.quiet) {
			s.Promise(sp, s.settings.behindClock(wall), now)
		}
	}
	if !s.caughtUp() {
		return
	}
	s.quiet += TickInterval
	// With no split open, the next records are in a split that appeared after the last listing began.
	if len(s.turns.open) == 0 && s.settings.followsClock(s.quiet) {
		s.finished.Watermark = max(s.finished.Watermark, s.settings.behindClock(s.listings.last.wall))
	}
}

// caughtUp reports whether the subtask has had splits, has read all that they hold, and waits for more.
func (s *Source) caughtUp() bool {
	expectsMore := len(s.turns.open) > 0 || s.listings.again
	return s.listings.done && len(s.splits) > 0 && s.turns.queued() == 0 && expectsMore &&
		!slices.ContainsFunc(s.turns.open, func(sp *Split) bool { return !sp.caughtUp })
}
