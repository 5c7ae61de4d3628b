package stream

import (
	"errors"
	"fmt"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/taskmanager/task"
)

// eventTime is how a source's watermark follows its timestamps.
type eventTime struct {
	disorder, maxAhead int64
	idleAfter          time.Duration
	// advances says that a quiet split follows the wall clock, at a distance of lag.
	advances bool
	lag      time.Duration
}

// TimeOption adjusts [Stream.WithEventTime].
type TimeOption func(*eventTime)

// MaxDisorder says how much earlier than the latest in its split a record may
// be, and still be on time. Without it, each split must be in order.
func MaxDisorder(d time.Duration) TimeOption {
	return func(e *eventTime) { e.disorder = d.Microseconds() }
}

// MaxAhead says how far ahead of the wall clock a timestamp may be, and still
// move the watermark. The default is a minute. Raise it for a simulation of the future.
func MaxAhead(d time.Duration) TimeOption {
	return func(e *eventTime) { e.maxAhead = d.Microseconds() }
}

// IdleAfter lets time go on without a split that has been read to its end and
// has had nothing new for d. Without it, a quiet split holds the watermark.
func IdleAfter(d time.Duration) TimeOption { return func(e *eventTime) { e.idleAfter = d } }

// AdvanceWhenIdle closes windows while the input is quiet. Once a split has had nothing new for
// lag, or for the time that [IdleAfter] gives, its watermark follows the wall clock at a distance of lag.
// A record that then takes longer than lag to arrive can be late.
func AdvanceWhenIdle(lag time.Duration) TimeOption {
	return func(e *eventTime) { e.advances, e.lag = true, lag }
}

func (e *eventTime) describe() *weirpb.EventTime {
	if e == nil {
		return nil
	}
	return &weirpb.EventTime{MaxDisorderMicros: e.disorder, MaxAheadMicros: e.maxAhead}
}

// WithEventTime gives each record the time at which it happened, which windows
// and timers go by. Timestamps are kept to the microsecond.
//
// A record whose time is the zero time, or outside the years 1 to 9999, is a reject
// of its source: see [RejectsTo]. A record that is ahead of the wall clock goes to its
// own window but does not move the watermark: see [MaxAhead].
//
// Each split of the source gets a watermark of its own, so call it before any
// [KeyBy], [Rebalance] or [Union]. Steps such as [Map] may come first.
func (s Stream[T]) WithEventTime(at func(T) time.Time, options ...TimeOption) Stream[T] {
	config := &eventTime{maxAhead: eventtime.DefaultMaxAhead.Microseconds()}
	for _, option := range options {
		option(config)
	}
	timed := transform(s, "WithEventTime", func(s *Subtask, emit func(T)) func(T) {
		op, stamps := s.op, &s.chain.stamps
		return func(record T) {
			op.Busy = true
			t := at(record)
			op.Busy = false
			if t.IsZero() || !inRange(t) {
				stamps.reject(whyNoTime(t), dataOf(record))
				return
			}
			op.Clock.Record = t.UnixMicro()
			stamps.add(op.Clock.Record)
			emit(record)
		}
	})
	n := timed.feeds[0].port.node
	n.timed = true
	if config.disorder < 0 || config.maxAhead < 0 || config.idleAfter < 0 || config.lag < 0 {
		n.mistakef("MaxDisorder, MaxAhead, IdleAfter and AdvanceWhenIdle cannot be negative")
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

// whyNoTime says why t can be no record's timestamp.
func whyNoTime(t time.Time) string {
	if t.IsZero() {
		return "the record has no event time: the function given to WithEventTime returned the zero time, as it does when a field is missing"
	}
	return fmt.Sprintf("event time %v is not in the years 1 to 9999: check its unit", t)
}

// timestamp returns t in microseconds, and fails the subtask if it is out of range.
func (s *Subtask) timestamp(t time.Time) int64 {
	if !inRange(t) {
		s.op.Fail(errors.New(whyNoTime(t)))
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
