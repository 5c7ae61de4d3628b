package stream

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirstream/weir/taskmanager/task"
)

// longTick is a time between two ticks that shows that the process did not run meanwhile.
const longTick = 5 * task.TickInterval

// countQuiet adds a tick to the quiet time of each split that has caught up. It counts in ticks
// rather than by the clock, so that a process that was frozen does not wake to find all its splits idle.
func (r *reading[T, P]) countQuiet() {
	wall := r.s.op.Clock.Wall
	// The wall clock has run on, and the readers have yet to find what came meanwhile.
	if r.time.advances && wall-r.lastTick > longTick.Microseconds() {
		r.quiet = 0
		for _, sp := range r.open {
			sp.quiet = 0
		}
	}
	r.lastTick = wall
	for _, sp := range r.open {
		if sp.looking() {
			sp.quiet += task.TickInterval
		}
	}
	if r.caughtUp() {
		r.quiet += task.TickInterval
	}
}

// looking reports whether a split has caught up and its reader looks for more. A reader that waits for the task cannot look.
func (sp *split[T, P]) looking() bool { return sp.caughtUp && !sp.offering }

// caughtUp reports whether the subtask has had splits, has read all that they hold, and waits for more.
func (r *reading[T, P]) caughtUp() bool {
	return r.listing.listed && len(r.splits) > 0 && len(r.waiting)+len(r.parked) == 0 && (len(r.open) > 0 || r.listing.again) &&
		!slices.ContainsFunc(r.open, func(sp *split[T, P]) bool { return !sp.caughtUp })
}

// advanceWhenIdle moves the watermark of quiet splits with the wall clock: see [AdvanceWhenIdle].
func (r *reading[T, P]) advanceWhenIdle(now time.Time) {
	for _, sp := range r.open {
		if sp.looking() && r.time.follows(sp.quiet) {
			sp.reach(r.time.behind(r.s.op.Clock.Wall)+r.time.disorder, now)
		}
	}
	// With no split open, the next records are in a split that the last listing came too soon for.
	if len(r.open) == 0 && r.caughtUp() && r.time.follows(r.quiet) {
		r.finished.Watermark = max(r.finished.Watermark, r.time.behind(r.listing.began))
	}
}

// follows reports whether a split that has been quiet for so long follows the wall clock.
func (e *eventTime) follows(quiet time.Duration) bool {
	return e.advances && quiet > 0 && quiet >= cmp.Or(e.idleAfter, e.lag)
}

// idle reports whether time goes on without a split that has been quiet for so long.
func (e *eventTime) idle(quiet time.Duration) bool { return e.idleAfter > 0 && quiet >= e.idleAfter }

// behind returns a quiet split's watermark at a wall time. It moves in whole seconds, since each move may cost a listing.
func (e *eventTime) behind(wall int64) int64 {
	return timeOf(wall).Add(-e.lag).Truncate(time.Second).UnixMicro()
}
