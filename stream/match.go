package stream

import (
	"errors"

	"github.com/weirstream/weir/stream/pattern"
	"github.com/weirstream/weir/taskmanager/guard"
)

// Matched is the records that a pattern has taken from those of a key.
type Matched[K comparable, T any] struct {
	Key K `json:"key"`
	// Steps holds the records of each step. A partial match lacks the steps that it did not reach.
	Steps [][]T `json:"steps"`
	// CrowdedOut says that a partial match was given up before its time, as the oldest of a key that had too many.
	CrowdedOut bool `json:"crowdedOut,omitempty"`
}

var errCrowded = errors.New("the key has more partial matches than its pattern's Limit: raise that, " +
	"or give Match a side output for those that time out, which then gets the oldest too")

// Match finds a pattern in each key's records, in order of event time.
// A match has the time of the record that completes it, or else the last that [pattern.Pattern.Within] allows.
//
// Partial matches whose time runs out go to timedOut, unless that is nil. So does the oldest of a key that has more than
// [pattern.Pattern.Limit], and the counter "crowded_out" counts those. With no side output, the job fails at that limit.
func Match[K comparable, T any](o Ordered[K, T], id string, p pattern.Pattern[T], timedOut *Side[Matched[K, T]], options ...Option) Stream[Matched[K, T]] {
	return process(o.in, "Match", id, func(s *Scope[K], emit func(Matched[K, T])) func(T) error {
		m := &matching[K, T]{s: s, emit: emit, crowdedOut: s.Counter("crowded_out")}
		m.state = NewValue[pattern.State[T]](s, "partial", keptFor(p.String()))
		if timedOut != nil {
			m.emitTimedOut = timedOut.Emitter(s)
		}
		var err error
		m.matcher, err = pattern.NewMatcher(p, cloner[T](s.Subtask), m.collect)
		if err != nil {
			s.Refuse(err)
		}
		// The conditions run long after a record's handler, so they have a guard of their own.
		add := guard.New(s.op, guard.Config[T]{Kind: guard.Handler, Name: "pattern", Stream: recordStream[T](s.Subtask), Group: s.keyed.Group}).Handler(m.add)
		waiting := newWaitingRoom[T](s)
		waiting.due = newAlarm(s, func(at int64) int64 {
			next := waiting.release(at, add)
			return min(next, m.expire(at))
		})
		return o.handler(s, waiting)
	}, options...)
}

// matching drives a matcher for the current key.
type matching[K comparable, T any] struct {
	s       *Scope[K]
	matcher *pattern.Matcher[T]
	state   *Value[pattern.State[T]]
	// ended holds what the matcher has reported, until the state is no longer lent.
	ended []endedMatch[T]

	emit func(Matched[K, T])
	// emitTimedOut is nil if the job has no side output for those.
	emitTimedOut func(Matched[K, T])
	crowdedOut   Counter
}

type endedMatch[T any] struct {
	outcome pattern.Outcome
	steps   [][]T
}

func (m *matching[K, T]) collect(outcome pattern.Outcome, steps [][]T) {
	m.ended = append(m.ended, endedMatch[T]{outcome, steps})
}

func (m *matching[K, T]) add(record T) error {
	m.state.Update(func(state *pattern.State[T]) { m.matcher.Add(state, m.s.op.Clock.Record, record) })
	return m.emitEnded()
}

// expire ends the partial matches that a watermark is past, and returns when the next one ends.
func (m *matching[K, T]) expire(watermark int64) (next int64) {
	m.state.Update(func(state *pattern.State[T]) { next = m.matcher.Expire(state, watermark) })
	if next == never {
		m.state.Clear()
	}
	m.s.op.Clock.Record = watermark - 1
	m.s.op.Check(m.emitEnded())
	return next
}

func (m *matching[K, T]) emitEnded() error {
	for _, ended := range m.ended {
		result := Matched[K, T]{m.s.Key(), ended.steps, ended.outcome == pattern.CrowdedOut}
		switch {
		case ended.outcome == pattern.Matched:
			m.emit(result)
		case m.emitTimedOut != nil:
			if result.CrowdedOut {
				m.crowdedOut.Add(1)
			}
			m.emitTimedOut(result)
		case result.CrowdedOut:
			return errCrowded
		}
	}
	clear(m.ended)
	m.ended = m.ended[:0]
	return nil
}
