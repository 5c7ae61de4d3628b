package task

import (
	"time"

	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/state"
)

// Timer is one named timer of a keyed operator, for all keys.
type Timer struct {
	*state.Timer
	// Ring runs the user's callback for the key that Fire selected, and deselects the key.
	Ring func(at int64)
}

// timers fires the timers of the chain's head, a few hundred in each turn.
type timers struct {
	event, wall []Timer
	table       *state.Table
	clock       *clock
	mailbox     *Mailbox
}

// catchUp moves the watermark to where the inputs are, unless a timer must fire first.
func (ts *timers) catchUp() {
	time := ts.clock.time
	_, at, set := earliest(ts.event)
	time.CatchUp(set && time.Due(at))
	ts.clock.Watermark = time.Watermark()
}

// fireEventTimers fires some of the event timers that are due, and reports whether there were any.
func (ts *timers) fireEventTimers() (fired bool) {
	time := ts.clock.time
	for range state.MaxRun {
		timer, next, set := earliest(ts.event)
		if !set || !time.Due(next) || fired && ts.mailbox.Interrupted() {
			break
		}
		fired = true
		if at, ok := timer.Fire(next); ok {
			time.Fire(at)
			ts.clock.Watermark, ts.clock.Record = time.Watermark(), at
			timer.Ring(at)
		}
	}
	if fired {
		ts.table.Maintain()
		ts.catchUp()
	}
	return fired
}

// fireWallTimers fires some of the wall timers that are set for upTo or earlier, and reports whether there were any.
func (ts *timers) fireWallTimers(upTo int64) (fired bool) {
	for range state.MaxRun {
		timer, next, set := earliest(ts.wall)
		if !set || next > upTo || fired && ts.mailbox.Interrupted() {
			break
		}
		fired = true
		if at, ok := timer.Fire(next); ok {
			ts.clock.stampOwnOutput()
			timer.Ring(at)
		}
	}
	if fired {
		ts.table.Maintain()
	}
	return fired
}

// untilWallTimer returns how long the task may sleep without missing a timer, up to a tick.
func (ts *timers) untilWallTimer() time.Duration {
	if _, at, set := earliest(ts.wall); set {
		return time.Duration(min(at-ts.clock.Wall, eventtime.TickInterval.Microseconds())) * time.Microsecond
	}
	return eventtime.TickInterval
}

func earliest(timers []Timer) (first *Timer, at int64, set bool) {
	for i := range timers {
		if next, ok := timers[i].Next(); ok && (!set || next < at) {
			first, at, set = &timers[i], next, true
		}
	}
	return first, at, set
}
