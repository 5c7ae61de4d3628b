package task

import (
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/state"
)

// Timestamps lie in the years 1 to 9999, which leaves room to add any duration.
const (
	MinTime int64 = -62135596800_000000
	MaxTime int64 = 253402300799_999999

	// EndOfTime is the watermark once no record with event time can follow.
	EndOfTime int64 = math.MaxInt64
)

// Timer is one named timer of the chain's head, for all keys.
type Timer struct {
	*state.Timer
	// Ring runs the user's callback for the key that Fire selected, and deselects it.
	Ring func(at int64)
}

// eventTime is how far the task has come.
//
// The inputs set the target. Clock.Watermark follows it timer by timer, and the
// progress that the task passes on follows that, so a barrier or a cancel gets
// its turn among a million timers and nothing that they emit is late.
type eventTime struct {
	target   int64
	progress network.Progress
	// reached is the progress to pass on once the timers are at the target.
	reached network.Progress
	// restored is the highest watermark that was restored here or downstream. It
	// decides what is late until the inputs have come as far again.
	restored int64
	// wasIdle says that time may have gone on without the task, which cannot know how far.
	wasIdle bool

	eventTimers, wallTimers []Timer
	// final is set once the last barrier has come.
	final bool
	// parting is the progress when it came, and the last event time that is passed
	// on: idle tasks beside this one have their timers still to fire.
	parting network.Progress
}

// AddTimer gives the head of the chain a timer on event time, or on the wall clock.
func (t *Task) AddTimer(timer Timer, wall bool) {
	if wall {
		t.time.wallTimers = append(t.time.wallTimers, timer)
	} else {
		t.time.eventTimers = append(t.time.eventTimers, timer)
	}
}

// Final reports whether the task is doing its last work, after all input.
func (t *Task) Final() bool { return t.time.final }

// Ending reports whether event time is running to its end.
func (t *Task) Ending() bool { return t.time.target == EndOfTime }

// StampWithProgress gives the earliest timestamp that is not late to what is
// emitted next, for output that no timestamped record caused.
func (t *Task) StampWithProgress() { t.Clock.Record = t.ownStamp() }

// ownStamp leaves the stamp to the next task if time may have gone on without this one. Keyed state needs a real time.
func (t *Task) ownStamp() int64 {
	if t.time.wasIdle && t.head().Table == nil {
		return network.Unstamped
	}
	return t.EarliestOnTime()
}

// EarliestOnTime returns the earliest timestamp that is not late, as far as the task knows.
func (t *Task) EarliestOnTime() int64 {
	return min(max(t.time.progress.Watermark, t.time.restored, MinTime), MaxTime)
}

// followInputs moves the target to where the inputs are.
func (t *Task) followInputs() {
	if len(t.inputs.replay) > 0 {
		return
	}
	all := t.Gate.Progress(func(network.Inlet) bool { return true })
	timed := t.Gate.Progress(func(in network.Inlet) bool { return in.Timed })
	if timed.Activity == network.Closing && len(t.time.eventTimers) > 0 {
		timed.Activity = network.Idle // What timers emit has a time of its own.
	}
	t.time.reached = t.endingAtFinal(network.Progress{
		Watermark: timed.Watermark,
		Activity:  min(timed.Activity, max(all.Activity, network.Idle)),
		Loaded:    all.Loaded,
	})
	if timed.Activity == network.Ended && t.Gate.Timed() {
		timed.Watermark = EndOfTime
	}
	t.time.target = max(t.time.target, timed.Watermark)
	t.catchUp()
}

// endingAtFinal keeps a task from saying that it has ended while it may still emit.
func (t *Task) endingAtFinal(p network.Progress) network.Progress {
	if p.Activity == network.Ended && (len(t.time.wallTimers) > 0 || slices.ContainsFunc(t.operators, (*Operator).emitsAtEnd)) {
		p.Activity = network.Closing
	}
	return p
}

func (o *Operator) emitsAtEnd() bool { return len(o.OnEnd) > 0 || o.EmitsAtBarrier }

// catchUp moves time to the target if no timer stands in the way.
func (t *Task) catchUp() {
	if _, at, ok := earliest(t.time.eventTimers); ok && at <= t.time.target {
		t.time.progress.Activity = network.Active
		return
	}
	t.Clock.Watermark = max(t.Clock.Watermark, t.time.target)
	t.time.reached.Watermark = max(t.time.reached.Watermark, t.time.progress.Watermark)
	t.time.progress = t.time.reached
}

// fireEventTimers fires some of the timers that are due, and reports whether there were any.
func (t *Task) fireEventTimers() (fired bool) {
	for range state.MaxRun {
		timer, at, ok := earliest(t.time.eventTimers)
		if !ok || at > t.time.target || fired && t.Interrupted() {
			break
		}
		if at, ok = timer.Fire(at); ok {
			t.Clock.Watermark, t.Clock.Record = max(t.Clock.Watermark, at), at
			// A window's result is stamped with its last instant, just before its timer.
			t.time.progress.Watermark = max(t.time.progress.Watermark, at-1)
			timer.Ring(at)
		}
		fired = true
	}
	if fired {
		t.head().Table.Maintain()
		t.catchUp()
	}
	return fired
}

// fireWallTimers fires some of the timers that are set for upTo or earlier, and reports whether there were any.
func (t *Task) fireWallTimers(upTo int64) (fired bool) {
	for range state.MaxRun {
		timer, at, ok := earliest(t.time.wallTimers)
		if !ok || at > upTo || fired && t.Interrupted() {
			break
		}
		if at, ok = timer.Fire(at); ok {
			t.StampWithProgress()
			timer.Ring(at)
		}
		fired = true
	}
	if fired {
		t.head().Table.Maintain()
	}
	return fired
}

// untilWallTimer returns how long the task may sleep without missing a timer.
func (t *Task) untilWallTimer() time.Duration {
	if _, at, ok := earliest(t.time.wallTimers); ok {
		return time.Duration(min(at-t.Clock.Wall, TickInterval.Microseconds())) * time.Microsecond
	}
	return TickInterval
}

func earliest(timers []Timer) (first *Timer, at int64, ok bool) {
	for i := range timers {
		if next, set := timers[i].Next(); set && (!ok || next < at) {
			first, at, ok = &timers[i], next, true
		}
	}
	return first, at, ok
}
