package pattern

import (
	"math"
	"slices"
)

// Matcher follows a pattern through one key's records, which must come in order of time. It only computes,
// and counts time in microseconds. Jobs do not use it: stream.Match does.
type Matcher[T any] struct {
	pattern Pattern[T]
	clone   func(T) T
	report  func(Outcome, [][]T)
}

// Outcome is what has become of a partial match.
type Outcome int

// The outcomes that a [Matcher] reports. It does not report a partial match that a record has ruled out.
const (
	Matched Outcome = iota
	TimedOut
	// CrowdedOut is the oldest partial match of a key that has more than its limit.
	CrowdedOut
)

// State is what a [Matcher] keeps for a key. Snapshots store it.
type State[T any] struct {
	// Seen counts the records, and so numbers them.
	Seen int64
	// Partials are in the order of their first records.
	Partials []partial[T]
}

type partial[T any] struct {
	// Start is the time of the first record. First and Last are the numbers of the first and last.
	Start, First, Last int64
	// Steps holds the records of each step that has any. The last of those steps is the current one.
	Steps [][]T
	// Interrupted says that another record has come since the last that was taken.
	Interrupted bool
}

// NewMatcher returns a matcher that keeps what clone makes of a record, or else the pattern's mistake.
func NewMatcher[T any](p Pattern[T], clone func(T) T, report func(Outcome, [][]T)) (*Matcher[T], error) {
	return &Matcher[T]{p, clone, report}, p.check()
}

// Add tries a record on each partial match, and then on the first step. Call [Matcher.Expire] for its time first.
func (m *Matcher[T]) Add(s *State[T], t int64, record T) {
	s.Seen++
	var spentUpTo int64
	s.keep(func(p *partial[T]) bool {
		if p.First <= spentUpTo || !m.offer(p, s.Seen, record) {
			return false
		}
		if !m.complete(p) {
			return true
		}
		spentUpTo = m.match(p)
		return false
	})
	if s.Seen > spentUpTo && m.pattern.steps[0].takes(nil, record) {
		p := partial[T]{Start: t, First: s.Seen, Last: s.Seen, Steps: [][]T{{m.clone(record)}}}
		if m.complete(&p) {
			spentUpTo = m.match(&p)
		} else {
			s.Partials = append(s.Partials, p)
		}
	}
	if spentUpTo > 0 {
		s.keep(func(p *partial[T]) bool { return p.First > spentUpTo })
	}
	for len(s.Partials) > m.pattern.limit {
		m.report(CrowdedOut, s.Partials[0].Steps)
		s.Partials = slices.Delete(s.Partials, 0, 1)
	}
}

// Expire ends the partial matches that can take no record from a time on.
// It returns the time at which it would end the next, or [math.MaxInt64].
func (m *Matcher[T]) Expire(s *State[T], now int64) (next int64) {
	var spentUpTo int64
	for len(s.Partials) > 0 {
		p := &s.Partials[0]
		switch end := p.Start + m.pattern.within.Microseconds(); {
		case p.First <= spentUpTo:
		case end >= now:
			return end + 1
		case len(p.Steps) == len(m.pattern.steps) && m.hasEnough(p):
			spentUpTo = m.match(p)
		default:
			m.report(TimedOut, p.Steps)
		}
		*p, s.Partials = partial[T]{}, s.Partials[1:]
	}
	return math.MaxInt64
}

// match reports a match, and returns the number of the last record that no other match may start with.
func (m *Matcher[T]) match(p *partial[T]) (spentUpTo int64) {
	m.report(Matched, p.Steps)
	if m.pattern.noOverlap {
		return p.Last
	}
	return 0
}

// offer gives a partial match the chance to take a record, and reports whether the partial match lives on.
func (m *Matcher[T]) offer(p *partial[T], number int64, record T) (alive bool) {
	i := len(p.Steps) - 1
	current, enough := &m.pattern.steps[i], m.hasEnough(p)
	var next *step[T]
	if i+1 < len(m.pattern.steps) {
		next = &m.pattern.steps[i+1]
	}
	switch {
	case slices.ContainsFunc(current.forbidden, func(fits func(T) bool) bool { return fits(record) }):
		return false
	case enough && next != nil && next.takes(p.Steps, record):
		p.Steps = append(p.Steps, []T{m.clone(record)})
	case m.mayRepeat(p) && current.takes(p.Steps, record):
		p.Steps[i] = append(p.Steps[i], m.clone(record))
	case enough:
		p.Interrupted = true
		return next == nil || !next.adjacent
	default:
		return !current.adjacent
	}
	p.Last, p.Interrupted = number, false
	return true
}

// hasEnough reports whether the current step has as many records as it needs.
func (m *Matcher[T]) hasEnough(p *partial[T]) bool {
	i := len(p.Steps) - 1
	return len(p.Steps[i]) >= m.pattern.steps[i].least
}

func (m *Matcher[T]) mayRepeat(p *partial[T]) bool {
	i := len(p.Steps) - 1
	return len(p.Steps[i]) < m.pattern.steps[i].most && (!p.Interrupted || !m.pattern.steps[i].adjacent)
}

// complete reports whether a partial match is a match that no later record can change.
func (m *Matcher[T]) complete(p *partial[T]) bool {
	steps := m.pattern.steps
	return len(p.Steps) == len(steps) && !m.mayRepeat(p) && len(steps[len(steps)-1].forbidden) == 0
}

func (s *step[T]) takes(steps [][]T, record T) bool {
	return s.fits(record) && !slices.ContainsFunc(s.relations, func(fits func([][]T, T) bool) bool { return !fits(steps, record) })
}

// keep drops the partial matches that stays, which may change them, is false of.
func (s *State[T]) keep(stays func(*partial[T]) bool) {
	kept := s.Partials[:0]
	for i := range s.Partials {
		if stays(&s.Partials[i]) {
			kept = append(kept, s.Partials[i])
		}
	}
	clear(s.Partials[len(kept):])
	s.Partials = kept
}
