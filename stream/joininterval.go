package stream

import (
	"fmt"
	"time"
)

// Within pairs each left record with each right one of the same key that is from
// earliest to latest after it, both included. Either may be negative.
//
// A pair is emitted as soon as its second record comes, with the later of their
// times. A record is late if it is behind the watermark.
func (j Joined[K, L, R]) Within(id string, earliest, latest time.Duration) Stream[Pair[L, R]] {
	return process(j.left, "IntervalJoin", id, func(s *Scope[K], emit func(Pair[L, R])) func(L) error {
		settings := fmt.Sprintf("a join from %v to %v", earliest, latest) // stored, so it never changes
		if earliest > latest {
			s.Refuse(fmt.Errorf("%s would match nothing: give the lower bound first", settings))
		}
		from, to := earliest.Microseconds(), latest.Microseconds()
		lefts := intervalSide[L]{newTimeline[L](s, "left", settings), from, to}
		rights := intervalSide[R]{newTimeline[R](s, "right", settings), -to, -from}
		kept := NewValue[int64](s, "kept")
		due := newAlarm(s, func(at int64) int64 {
			next := min(lefts.expire(at), rights.expire(at))
			if next == never {
				kept.Clear()
			}
			return next
		})
		return j.handlers(s,
			matcher(s.Subtask, lefts, rights, kept, due, func(left L, right R) { emit(Pair[L, R]{left, right}) }),
			matcher(s.Subtask, rights, lefts, kept, due, func(right R, left L) { emit(Pair[L, R]{left, right}) }))
	})
}

// intervalSide holds one side's records for as long as a match can come.
type intervalSide[T any] struct {
	timeline[T]
	// A record's matches lie from this much to that much after it.
	from, to int64
}

// expiry returns the watermark at which a record of the given time can have no more matches.
func (side intervalSide[T]) expiry(t int64) int64 { return t + side.to + 1 }

// expire drops what has expired at a watermark, and returns when the next record does.
func (side intervalSide[T]) expire(watermark int64) int64 {
	if oldest := side.trim(watermark - side.to); oldest != never {
		return side.expiry(oldest)
	}
	return never
}

// matcher returns the function that pairs one side's record, and reports whether it was on time.
// kept numbers the records of a key.
func matcher[T, Other any](s *Subtask, own intervalSide[T], others intervalSide[Other], kept *Value[int64], due *alarm, emit func(T, Other)) func(T) bool {
	clock, clone := s.op.Clock, cloner[T](s)
	return func(record T) bool {
		t, watermark := clock.Record, due.table.Watermark()
		if t < watermark {
			return false
		}
		if expiry := own.expiry(t); expiry > watermark {
			number, _ := kept.Get()
			kept.Set(number + 1)
			own.add(number, record)
			due.by(expiry)
		}
		for at, other := range others.timed(t+own.from, t+own.to) {
			clock.Record = max(t, at)
			emit(clone(record), other)
		}
		return true
	}
}
