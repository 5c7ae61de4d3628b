package stream

import (
	"errors"
	"fmt"
	"time"
)

// AnySide is a [*Side] of any type.
type AnySide interface{ isSide() }

func (*Side[T]) isSide() {}

// EarlyTo sends the results so far of a key's open windows to a side output, at most once in each interval on the
// wall clock, and no later than that after a record. The side output has the type of the operator's results.
//
// The operator's own stream still gets only whole windows. The two streams keep no order between them,
// so a sink that takes both must not let an early result replace a whole one.
func (w Windowed[K, T]) EarlyTo(side AnySide, interval time.Duration) Windowed[K, T] {
	w.early = &earlyPolicy{side, interval}
	return w
}

type earlyPolicy struct {
	side     AnySide
	interval time.Duration
}

// windowOutputs is where a window operator's results go.
type windowOutputs[Out any] struct {
	whole, early func(Out)
	// changed must hear of each change to the current key's windows, so that early results follow.
	changed func()
}

// of returns the function that takes the results of one firing.
func (out windowOutputs[Out]) of(at span) func(Out) {
	if at.early {
		return out.early
	}
	return out.whole
}

// earlyEmitter declares the side output for early results, if there is one.
func earlyEmitter[Out any](s *Subtask, policy *earlyPolicy) func(Out) {
	if policy == nil {
		return nil
	}
	if policy.interval < time.Microsecond {
		s.Refuse(errors.New("EarlyTo needs an interval of a microsecond or more"))
	}
	side, _ := policy.side.(*Side[Out])
	if side == nil {
		s.Refuse(fmt.Errorf("EarlyTo needs a side output of the operator's results: make one with NewSide[%T]", *new(Out)))
		return nil
	}
	return side.Emitter(s)
}

// newEarlyAlarm returns a function that has the current key's open windows fire within the interval.
func newEarlyAlarm[K comparable](s *Scope[K], w Windows, interval time.Duration, fireOpen func(after int64)) (changed func()) {
	early := newNamedAlarm(s, "early", true, func(at int64) int64 {
		if !w.wall {
			at = s.table.Watermark()
		}
		fireOpen(at)
		return never
	})
	return func() { early.by(s.op.Clock.Wall + interval.Microseconds()) }
}
