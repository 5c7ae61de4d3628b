package stream

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/describe"
	"github.com/weirstream/weir/internal/eventtime"
)

// TimeOption adjusts [Stream.WithEventTime]. An [Option] is one too.
type TimeOption interface{ adjustTime(*timeConfig) }

type timeConfig struct {
	settings eventtime.Settings
	options  []Option
}

type timeSetting func(*eventtime.Settings)

func (set timeSetting) adjustTime(c *timeConfig) { set(&c.settings) }
func (o Option) adjustTime(c *timeConfig)        { c.options = append(c.options, o) }

// MaxDisorder says how much earlier than the latest in its split a record may
// be, and still be on time. Without it, each split must be in order.
//
// Results come d later. The watermark moves between batches of records, so a record that is only slightly
// earlier than allowed may still be on time.
func MaxDisorder(d time.Duration) TimeOption {
	return timeSetting(func(e *eventtime.Settings) { e.MaxDisorder = d.Microseconds() })
}

// MaxAhead says how far ahead of the wall clock a timestamp may be, and still
// move the watermark. The default is a minute. Raise it for a simulation of the future.
func MaxAhead(d time.Duration) TimeOption {
	return timeSetting(func(e *eventtime.Settings) { e.MaxAhead = d.Microseconds() })
}

// IdleAfter lets time go on without a split that has been read to its end and
// has had nothing new for d. Without it, a quiet split holds the watermark.
//
// A split that has unread records is never idle, and time under backpressure does not count. If all splits
// are idle, event time stands still: see [AdvanceWhenIdle]. When one of them wakes, time goes on through each
// operator in turn, so one window's results are on time for the next. The results of an idle source can be
// late where they meet another source that has gone on.
func IdleAfter(d time.Duration) TimeOption {
	return timeSetting(func(e *eventtime.Settings) { e.IdleAfter = d })
}

// AdvanceWhenIdle closes windows while the input is quiet. Once a split has had nothing new for
// lag, or for the time that [IdleAfter] gives, its watermark follows the wall clock at a distance of lag.
// A record that then takes longer than lag to arrive can be late.
func AdvanceWhenIdle(lag time.Duration) TimeOption {
	return timeSetting(func(e *eventtime.Settings) { e.FollowsClock, e.Lag = true, lag })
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
	config := timeConfig{settings: eventtime.Settings{MaxAhead: eventtime.DefaultMaxAhead.Microseconds()}}
	for _, option := range options {
		option.adjustTime(&config)
	}
	settings := &config.settings
	n := s.feeds.Graph().AddUnnamed("WithEventTime")
	out := attachWithOutput(s, n, func(s *Subtask, emit func(T)) func(T) {
		g, clock, stamps := pureGuard[T](s.apply(config.options)), s.op.Clock, s.instance.Stamps()
		catches := g.Catches()
		return func(record T) {
			var t time.Time
			if !catches {
				g.Enter(record)
				t = at(record)
				g.Leave()
			} else if !g.Try(record, func() error { t = at(record); return nil }) {
				return
			}
			if t.IsZero() || !eventtime.InRange(t) {
				stamps.Reject(whyNoTime(t), describe.Record(record))
				return
			}
			clock.Record = t.UnixMicro()
			stamps.Add(clock.Record)
			emit(record)
		}
	})
	if settings.MaxDisorder < 0 || settings.MaxAhead < 0 || settings.IdleAfter < 0 || settings.Lag < 0 {
		n.Mistakef("MaxDisorder, MaxAhead, IdleAfter and AdvanceWhenIdle cannot be negative")
	}
	n.SetEventTime(settings)
	return Stream[T]{out.MustBeRead().Stream()}
}

// whyNoTime says why t can be no record's timestamp.
func whyNoTime(t time.Time) string {
	if t.IsZero() {
		return "the record has no event time: the function given to WithEventTime returned the zero time, as it does when a field is missing"
	}
	return fmt.Sprintf("event time %v is not in the years 1 to 9999: check its unit", t)
}
