package stream

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/taskmanager/task"
)

// eventTime is how a source's watermark follows its timestamps.
type eventTime struct {
	disorder  int64
	idleAfter time.Duration
}

// TimeOption adjusts [Stream.WithEventTime].
type TimeOption func(*eventTime)

// MaxDisorder says how much earlier than the latest in its split a record may
// be, and still be on time. Without it, each split must be in order.
func MaxDisorder(d time.Duration) TimeOption {
	return func(e *eventTime) { e.disorder = d.Microseconds() }
}

// IdleAfter lets time go on without a split that has been read to its end and
// has had nothing new for d. Without it, a quiet split holds the watermark.
func IdleAfter(d time.Duration) TimeOption { return func(e *eventTime) { e.idleAfter = d } }

// WithEventTime gives each record the time at which it happened, which windows
// and timers go by. Timestamps are kept to the microsecond, in the years 1 to 9999.
//
// Each split of the source gets a watermark of its own, so call it before any
// [KeyBy], [Rebalance] or [Union]. Steps such as [Map] may come first.
func (s Stream[T]) WithEventTime(at func(T) time.Time, options ...TimeOption) Stream[T] {
	config := &eventTime{}
	for _, option := range options {
		option(config)
	}
	timed := transform(s, "WithEventTime", func(s *Subtask, emit func(T)) func(T) {
		op, c := s.op, s.chain
		return func(record T) {
			op.Busy = true
			stamp := s.timestamp(at(record))
			op.Busy, op.Clock.Record, c.latest = false, stamp, max(c.latest, stamp)
			emit(record)
		}
	})
	n := timed.feeds[0].port.node
	n.timed = true
	if config.disorder < 0 || config.idleAfter < 0 {
		n.mistakef("MaxDisorder and IdleAfter cannot be negative")
	}
	source := n
	for source.chained() && !source.delays {
		source = source.inputs[0].from
	}
	switch {
	case len(source.inputs) > 0:
		n.mistakef("WithEventTime comes after the %s at %s, which mixes the source's splits: call it sooner after Read", source.kind, source.site)
	case source.eventTime != nil:
		n.mistakef("source %q has event time already", source.id)
	default:
		source.eventTime = config
	}
	return timed
}

// timestamp returns t in microseconds, and fails the subtask if it is out of range.
func (s *Subtask) timestamp(t time.Time) int64 {
	if !inRange(t) {
		s.op.Fail(fmt.Errorf("event time %v is not in the years 1 to 9999: check its unit", t))
	}
	return t.UnixMicro()
}

func inRange(t time.Time) bool {
	seconds := t.Unix()
	return task.MinTime/1e6 <= seconds && seconds <= task.MaxTime/1e6
}

// clampedMicros returns t in microseconds, or the end of the range that it is beyond.
func clampedMicros(t time.Time) int64 {
	switch {
	case inRange(t):
		return t.UnixMicro()
	case t.Unix() < 0:
		return task.MinTime
	}
	return task.MaxTime + 1
}

func timeOf(micros int64) time.Time {
	return time.UnixMicro(min(max(micros, task.MinTime), task.MaxTime+1)).UTC()
}
