package stream

// sessions keeps session windows. A key's sessions never touch, so in order of
// their ends they are in order of time, and a record joins at most two.
type sessions[T, Acc any] struct {
	gap, lateness int64
	fold          fold[T, Acc]
	results       results[Acc]
	// guardedFire gives results the accumulator in firing, unless the window is set aside.
	guardedFire func(span)
	firing      Acc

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
		byEnd: NewMap[int64, session[Acc]](s, name, keptFor(f.settings+w.String())),
	}
	open.alarm = newNamedAlarm(s, "due", w.wall, open.ring)
	open.guardedFire = guardWindows(s, r.setAside, func(at span) { r.fire(at, open.firing) })
	return open
}

func (s *sessions[T, Acc]) add(record T) bool {
	t, watermark := s.alarm.clock.Record, s.alarm.watermark()
	if t < watermark {
		s.alarm.catchUp(watermark)
		// It might belong to a session that is over, unless it lies within one that is not.
		if t+s.lateness < watermark && !s.covers(t) {
			return false
		}
	}
	joined, end, firstEnd := s.join(t, record, watermark)

	switch at, set := s.alarm.Get(); {
	case end < watermark:
		s.alarm.by(end + 1 + s.lateness)
		s.fire(joined, end, false)
	case !set || end+1 < at || s.lateness == 0 && at == firstEnd+1:
		s.alarm.Set(end + 1)
	}
	return true
}

func (s *sessions[T, Acc]) covers(t int64) bool {
	_, next, found := s.byEnd.Ceiling(t)
	return found && next.Start <= t
}

// join stores and returns the session that a record makes with those that it touches.
// firstEnd is where the first of them ended, or the record's own end.
func (s *sessions[T, Acc]) join(t int64, record T, watermark int64) (joined session[Acc], end, firstEnd int64) {
	end = t + s.gap
	firstEnd, joined, found := s.byEnd.Ceiling(t)
	if !found || joined.Start > end {
		joined = session[Acc]{t, end < watermark, s.fold.first(record)}
		s.byEnd.Set(end, joined)
		return joined, end, end
	}
	if firstEnd < end {
		joined, end = s.bridge(joined, firstEnd, end)
	}
	end = max(end, firstEnd)
	joined = session[Acc]{min(t, joined.Start), joined.Revises || firstEnd < watermark, s.fold.add(joined.Value, record)}
	s.byEnd.Replace(firstEnd, end, joined)
	return joined, end, firstEnd
}

// bridge merges a session that grows from oldEnd to end with the next one, if it then touches that.
// Every session lasts at least the gap, so one record cannot reach a third.
func (s *sessions[T, Acc]) bridge(grown session[Acc], oldEnd, end int64) (session[Acc], int64) {
	nextEnd, next, found := s.byEnd.Ceiling(oldEnd + 1)
	if !found || next.Start > end {
		return grown, end
	}
	return session[Acc]{grown.Start, grown.Revises || next.Revises, s.fold.merge(grown.Value, next.Value)}, nextEnd
}

func (s *sessions[T, Acc]) fire(done session[Acc], end int64, early bool) {
	s.alarm.stamp(end)
	s.firing = done.Value
	s.guardedFire(span{done.Start, end, end, done.Revises, early, s.alarm.wall})
}

// fireOpen gives an early result for each session that a watermark is not past.
func (s *sessions[T, Acc]) fireOpen(watermark int64) {
	for end, open := range s.byEnd.From(watermark) {
		s.fire(open, end, true)
	}
}

func (s *sessions[T, Acc]) ring(at int64) (next int64) {
	end, first, found := s.byEnd.Ceiling(at - 1)
	if found && end < at {
		s.fire(first, end, false)
		if s.lateness == 0 {
			s.forget(end)
		}
		end, _, found = s.byEnd.Ceiling(at)
	}
	next = never
	if found {
		next = end + 1
	}
	if s.lateness == 0 {
		return next
	}
	for end := range s.byEnd.Keys() {
		if over := end + 1 + s.lateness; over > at {
			return min(next, over)
		}
		s.forget(end)
	}
	return next
}

func (s *sessions[T, Acc]) forget(end int64) {
	s.byEnd.Delete(end)
	if s.results.forget != nil {
		s.results.forget(end + 1)
	}
}
