package stream

import (
	"iter"
	"math"

	"github.com/weirstream/weir/state"
)

// timeline keeps each key's records in order of event time.
type timeline[T any] struct {
	clock   *state.Clock
	records *MapState[moment, T]
}

// moment is a record's place in a timeline. Number orders those with the same time, and is never negative.
type moment struct{ Time, Number int64 }

func newTimeline[T any, K comparable](s *Scope[K], name, settings string, options ...StateOption) timeline[T] {
	return timeline[T]{s.op.Clock, NewMap[moment, T](s, name, append(options, keptFor(settings))...)}
}

// add keeps the current record. Its number must be above those of the others at its time.
func (l timeline[T]) add(number int64, record T) {
	l.records.Set(moment{l.clock.Record, number}, record)
}

// timed yields the records from first to last, both included, with their times.
func (l timeline[T]) timed(first, last int64) iter.Seq2[int64, T] {
	return func(yield func(int64, T) bool) {
		for at, record := range l.records.From(moment{Time: first}) {
			if at.Time > last || !yield(at.Time, record) {
				return
			}
		}
	}
}

// between is timed without the times.
func (l timeline[T]) between(first, last int64) iter.Seq[T] {
	return func(yield func(T) bool) {
		l.timed(first, last)(func(_ int64, record T) bool { return yield(record) })
	}
}

// trim drops the records before a time.
func (l timeline[T]) trim(horizon int64) {
	l.records.DeleteRange(moment{Time: math.MinInt64}, moment{Time: horizon})
}

// oldest returns the time of the oldest record, or never.
func (l timeline[T]) oldest() int64 {
	for at := range l.records.Keys() {
		return at.Time
	}
	return never
}

// numbering gives each record of a key a higher number than the one before, for as long as the key has records in a timeline.
type numbering struct{ *Value[int64] }

func newNumbering[K comparable](s *Scope[K]) numbering { return numbering{NewValue[int64](s, "kept")} }

func (n numbering) next() int64 {
	number, _ := n.Get()
	n.Set(number + 1)
	return number
}
