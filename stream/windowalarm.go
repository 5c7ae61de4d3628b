package stream

import "github.com/weirstream/weir/state"

// alarm is the one timer of a window or a join. It is never later than the next
// time at which the key has work, so ringing too soon must be harmless.
type alarm struct {
	*state.Timer
	clock *state.Clock
	table *state.Table
	// ring does the work of a time, and returns the time of the next, or never.
	ring func(at int64) (next int64)
}

func newAlarm[K comparable](s *Scope[K], ring func(at int64) (next int64)) *alarm {
	a := &alarm{clock: s.op.Clock, table: s.table, ring: ring}
	a.Timer = newTimer(s, "due", false, a.ringAt)
	return a
}

func (a *alarm) ringAt(at int64) {
	if next := a.ring(at); next != never {
		a.Set(next)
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
