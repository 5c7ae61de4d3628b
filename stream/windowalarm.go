package stream

import (
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/state"
)

// alarm is a timer of a library operator. It is never later than the next
// time at which the key has work, so ringing too soon must be harmless.
type alarm struct {
	*state.Timer
	clock *state.Clock
	table *state.Table
	// wall says that it rings by the wall clock.
	wall bool
	// ring does the work of a time, and returns the time of the next, or never.
	ring func(at int64) (next int64)
}

func newAlarm[K comparable](s *Scope[K], ring func(at int64) (next int64)) *alarm {
	return newNamedAlarm(s, "due", false, ring)
}

func newNamedAlarm[K comparable](s *Scope[K], name string, wall bool, ring func(at int64) (next int64)) *alarm {
	a := &alarm{clock: s.op.Clock, table: s.table, wall: wall, ring: ring}
	a.Timer = newTimer(s, name, wall, a.ringAt)
	return a
}

func (a *alarm) ringAt(at int64) {
	if next := a.ring(at); next != never {
		a.Set(next)
	}
}

// watermark returns the current key's watermark. By the wall clock there is none, since nothing is late.
func (a *alarm) watermark() int64 {
	if a.wall {
		return eventtime.NoWatermark
	}
	return a.table.Watermark()
}

// stamp gives an event time to what is emitted next, unless t is a time on the wall clock.
func (a *alarm) stamp(t int64) {
	if !a.wall {
		a.clock.Record = t
	}
}

// by makes the alarm ring no later than at.
func (a *alarm) by(at int64) {
	if set, ok := a.Get(); !ok || at < set {
		a.Set(at)
	}
}

// catchUp does the current key's work up to its watermark. Some is left only
// after a rescale, when the key's group had come further than its new subtask.
func (a *alarm) catchUp(watermark int64) {
	stamp := a.clock.Record
	for at, ok := a.Get(); ok && at <= watermark; at, ok = a.Get() {
		a.Clear()
		a.ringAt(at)
	}
	a.clock.Record = stamp
}
