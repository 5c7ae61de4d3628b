package stream

import (
	"fmt"
	"math"
	"time"
)

// Within pairs each left record with each right one of the same key that is from
// earliest to latest after it, both included. Either may be negative.
//
// A pair is emitted as soon as its second record comes, with the later of their
// times. A record is late if it is behind the watermark.
func (j Joined[K, L, R]) Within(id string, earliest, latest time.Duration, options ...Option) Stream[Pair[L, R]] {
	return intervalJoin(j, id, earliest, latest, innerRows[L, R](), options)
}

// LeftWithin is [Joined.Within], and also emits each left record that has found no match, with a nil Right.
// That happens when the watermark is past the last time that a match could have, so no result is ever taken back.
// Such a result has that time, or the record's own if that is later.
func (j Joined[K, L, R]) LeftWithin(id string, earliest, latest time.Duration, options ...Option) Stream[Pair[L, *R]] {
	return intervalJoin(j, id, earliest, latest, leftRows[L, R](), options)
}

// FullWithin is [Joined.LeftWithin] for the records of both sides.
func (j Joined[K, L, R]) FullWithin(id string, earliest, latest time.Duration, options ...Option) Stream[Pair[*L, *R]] {
	return intervalJoin(j, id, earliest, latest, fullRows[L, R](), options)
}

func intervalJoin[K comparable, L, R, Row any](j Joined[K, L, R], id string, earliest, latest time.Duration, rows joinRows[L, R, Row], options []Option) Stream[Row] {
	return process(j.left, "IntervalJoin", id, func(s *Scope[K], emit func(Row)) func(L) error {
		settings := fmt.Sprintf("%s from %v to %v", rows.name, earliest, latest) // stored, so it never changes
		if earliest > latest {
			s.Refuse(fmt.Errorf("%s would match nothing: give the lower bound first", settings))
		}
		from, to := earliest.Microseconds(), latest.Microseconds()
		lefts := newIntervalSide(s, "left", settings, from, to, emitting(rows.leftAlone, emit))
		rights := newIntervalSide(s, "right", settings, -to, -from, emitting(rows.rightAlone, emit))
		// Format 1 numbered each key's records in this state, and set the alarm for all of them.
		oldCount := NewValue[int64](s, "kept")
		due := newAlarm(s, func(at int64) int64 {
			next := min(lefts.expire(at), rights.expire(at))
			if next == never {
				oldCount.Clear()
			}
			return next
		})
		j.mustBeTimed(s.Subtask)
		return j.handlers(s,
			matcher(s.Subtask, lefts, rights, due, func(left L, right R) { emit(rows.both(left, right)) }),
			matcher(s.Subtask, rights, lefts, due, func(right R, left L) { emit(rows.both(left, right)) }))
	}, options...)
}

// intervalSide holds one side's records for as long as a match can come. If the join wants the records that find
// none, the alarm rings for each. Otherwise they expire by a TTL, which costs no timer, and no read on disk.
type intervalSide[T any] struct {
	timeline[T]
	// A record's matches lie from this much to that much after it.
	from, to int64
	// emitAlone takes a record that will have no match, and unmatched marks those that have none so far.
	// Both are nil if the join does not want such records of this side.
	emitAlone func(T)
	unmatched *MapState[moment, bool]
}

// longestTTL is the most microseconds that a [time.Duration] holds.
const longestTTL = math.MaxInt64 / int64(time.Microsecond)

func newIntervalSide[K comparable, T any](s *Scope[K], name, settings string, from, to int64, emitAlone func(T)) *intervalSide[T] {
	side := &intervalSide[T]{from: from, to: to, emitAlone: emitAlone}
	if emitAlone != nil {
		side.timeline = newTimeline[T](s, name, settings)
		side.unmatched = NewMap[moment, bool](s, name+"-unmatched", keptFor(settings))
	} else {
		side.timeline = newTimeline[T](s, name, settings, lapsesAfter(min(max(side.expiry(0), 1), longestTTL)))
	}
	return side
}

// expiry returns the watermark at which a record of the given time can have no more matches.
func (side *intervalSide[T]) expiry(t int64) int64 { return t + side.to + 1 }

// expire drops what has expired at a watermark, and returns when the next record does.
func (side *intervalSide[T]) expire(watermark int64) int64 {
	horizon := watermark - side.to
	if side.unmatched != nil {
		side.emitUnmatched(horizon)
	}
	side.trim(horizon)
	if oldest := side.oldest(); oldest != never {
		return side.expiry(oldest)
	}
	return never
}

func (side *intervalSide[T]) emitUnmatched(horizon int64) {
	for at := range side.unmatched.Keys() {
		if at.Time >= horizon {
			return
		}
		side.unmatched.Delete(at)
		record, _ := side.records.Get(at)
		side.clock.Record = at.Time + max(side.to, 0)
		side.emitAlone(record)
	}
}

// matcher returns the function that pairs one side's record, and reports whether it was on time.
func matcher[T, Other any](s *Subtask, own *intervalSide[T], others *intervalSide[Other], due *alarm, emit func(T, Other)) func(T) bool {
	clock, clone := s.op.Clock, cloner[T](s)
	return func(record T) bool {
		t, watermark := clock.Record, due.table.Watermark()
		if t < watermark {
			return false
		}
		matched := false
		for at, other := range others.timed(t+own.from, t+own.to) {
			clock.Record, matched = max(t, at), true
			emit(clone(record), other)
		}
		clock.Record = t
		if matched && others.unmatched != nil {
			others.unmatched.DeleteRange(moment{Time: t + own.from}, moment{Time: t + own.to + 1})
		}
		alone := !matched && own.emitAlone != nil
		if expiry := own.expiry(t); expiry > watermark {
			number := due.table.Serial()
			own.add(number, record)
			if own.emitAlone != nil {
				due.by(expiry)
			}
			if alone {
				own.unmatched.Set(moment{t, number}, true)
			}
		} else if alone {
			own.emitAlone(record)
		}
		return true
	}
}
