package stream

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/task"
)

// Timer calls back at a time that is set for each key. Timers are state: they
// survive recovery and rescaling, and fire in order of time.
type Timer struct {
	timer *state.Timer
	s     *Subtask
	wall  bool
}

// NewTimer declares a timer that fires when the watermark reaches its time, so
// that no earlier record is still to come. In the callback the timer's key is current.
func NewTimer[K comparable](s *Scope[K], name string, callback func(at time.Time) error) *Timer {
	s.instance.NeedsEventTime(fmt.Sprintf("timer %q", name))
	var endless endlessTimer[K]
	ring := guardTimer(s, name, false, func(at int64) error {
		if s.Ended() && endless.fired(s.Key()) {
			return task.Fatal(fmt.Errorf("timer %q keeps setting itself after the input has ended: stop when Ended is true", name))
		}
		return callback(eventtime.Time(at))
	})
	return &Timer{s: s.Subtask, timer: newTimer(s, name, false, ring)}
}

// NewWallTimer declares a timer that fires by the wall clock. When the job ends,
// those that are still set fire at once, and cannot set themselves again.
func NewWallTimer[K comparable](s *Scope[K], name string, callback func(at time.Time) error) *Timer {
	ring := guardTimer(s, name, true, func(at int64) error {
		s.ringingWall = true
		err := callback(eventtime.Time(at))
		s.ringingWall = false
		return err
	})
	return &Timer{s: s.Subtask, wall: true, timer: newTimer(s, name, true, ring)}
}

// newTimer declares a timer that counts in microseconds.
func newTimer[K comparable](s *Scope[K], name string, wall bool, callback func(at int64)) *state.Timer {
	if !s.instance.Declare(name) {
		return nil
	}
	op, timer := s.op, state.NewTimer(s.table, name, wall)
	timers := &op.Parts.EventTimers
	if wall {
		timers = &op.Parts.WallTimers
	}
	*timers = append(*timers, task.Timer{Timer: timer, Ring: func(at int64) {
		op.Busy = true
		callback(at)
		op.Busy = false
		s.keys.Deselect()
	}})
	return timer
}

// Set sets the current key's timer, in place of any earlier setting. One that is set in the past fires soon.
func (t *Timer) Set(at time.Time) {
	if !t.wall || !t.s.ringingWall || !t.s.op.Ending() {
		t.timer.Set(eventtime.Clamp(at))
	}
}

// Get returns when the current key's timer fires, if it is set.
func (t *Timer) Get() (time.Time, bool) {
	if at, ok := t.timer.Get(); ok {
		return eventtime.Time(at), true
	}
	return time.Time{}, false
}

// Clear deletes the current key's timer.
func (t *Timer) Clear() { t.timer.Clear() }

// maxLastFirings is how often a timer may fire for one key after the input has ended.
const maxLastFirings = 100_000

// endlessTimer finds a key whose timer never stops, in constant space. It
// watches one key, and moves to another each time the number of firings doubles.
type endlessTimer[K comparable] struct {
	watched    K
	seen, ever int
}

func (e *endlessTimer[K]) fired(key K) bool {
	e.ever++
	if e.ever&(e.ever-1) == 0 {
		e.watched, e.seen = key, 0
	}
	if key == e.watched {
		e.seen++
	}
	return e.seen > maxLastFirings
}
