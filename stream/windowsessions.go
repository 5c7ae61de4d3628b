package stream

// sessions keeps session windows. A key's sessions never touch, so in order of
// their ends they are in order of time, and a record joins at most two.
type sessions[T, Acc any] struct {
	gap, lateness int64
	fold          fold[T, Acc]
	results       results[Acc]

	byEnd *MapState[int64, session[Acc]]
	alarm *alarm
}

// session holds the times from Start to its end, both included. So it fires when the watermark is past its end.
type session[Acc any] struct {
	Start int64
	// Revises says that a part of it has fired already.
	Revises bool
	Value   Acc
}

func newSessions[K comparable, T, Acc any](s *Scope[K], w Windows, name string, f fold[T, Acc], r results[Acc]) *sessions[T, Acc] {
	open := &sessions[T, Acc]{
		gap: w.size.Microseconds(), lateness: w.lateness.Microseconds(), fold: f, results: r,
		byEnd: NewMap[int64, session[Acc]](s, name, keptFor(w.String())),
	}
	open.alarm = newAlarm(s, open.ring)
	return open
}

func (s *sessions[T, Acc]) add(record T) bool {
	t, watermark := s.alarm.clock.Record, s.alarm.table.Watermark()
	if t < watermark {
		s.alarm.catchUp(watermark)
		// It might belong to a session that is over, unless it lies within one that is not.
		if t+s.lateness < watermark && !s.covers(t) {
			return false
		}
	}
	joined, end, firstEnd := s.join(t, record)
	joined.Revises = joined.Revises || firstEnd < watermark
	s.byEnd.Set(end, joined)

	switch at, set := s.alarm.Get(); {
	case end < watermark:
		s.alarm.by(end + 1 + s.lateness)
		s.fire(joined, end)
	case !set || end+1 < at || s.lateness == 0 && at == firstEnd+1:
		s.alarm.Set(end + 1)
	}
	return true
}

func (s *sessions[T, Acc]) covers(t int64) bool {
	for _, next := range s.byEnd.From(t) {
		return next.Start <= t
	}
	return false
}

// join returns the session that a record makes with those that it touches, and
// removes those. firstEnd is where the first of them ended, or the record's own end.
func (s *sessions[T, Acc]) join(t int64, record T) (joined session[Acc], end, firstEnd int64) {
	end, firstEnd = t+s.gap, never
	for otherEnd, other := range s.byEnd.From(t) {
		if other.Start > end {
			break
		}
		if firstEnd == never {
			joined, firstEnd = other, otherEnd
		} else {
			joined.Revises, joined.Value = joined.Revises || other.Revises, s.fold.merge(joined.Value, other.Value)
		}
		if otherEnd >= end {
			end = otherEnd
			break
		}
		s.byEnd.Delete(otherEnd)
	}
	if firstEnd == never {
		return session[Acc]{Start: t, Value: s.fold.first(record)}, end, end
	}
	return session[Acc]{min(t, joined.Start), joined.Revises, s.fold.add(joined.Value, record)}, end, firstEnd
}

func (s *sessions[T, Acc]) fire(done session[Acc], end int64) {
	s.alarm.clock.Record = end
	s.results.fire(span{done.Start, end, end, done.Revises}, done.Value)
}

func (s *sessions[T, Acc]) ring(at int64) (next int64) {
	next = never
	for end, done := range s.byEnd.From(at - 1) {
		if end >= at {
			next = end + 1
			break
		}
		if s.fire(done, end); s.lateness == 0 {
			s.forget(end)
		}
	}
	if s.lateness == 0 {
		return next
	}
	for end := range s.byEnd.All() {
		if over := end + 1 + s.lateness; over > at {
			return min(next, over)
		}
		s.forget(end)
	}
	return next
}

func (s *sessions[T, Acc]) forget(end int64) {
	if s.byEnd.Delete(end); s.results.forget != nil {
		s.results.forget(end + 1)
	}
}
