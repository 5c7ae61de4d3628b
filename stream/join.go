package stream

import (
	"iter"

	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/exchange"
)

// Pair is a record from each side of a join.
type Pair[L, R any] struct {
	Left  L `json:"left"`
	Right R `json:"right"`
}

// Sides holds a window's records from each side of a join, in order of event time.
type Sides[L, R any] struct {
	Left  iter.Seq[L]
	Right iter.Seq[R]
}

// Joined is two streams whose records are to be matched by key.
// A join that goes by event time must be told what to do with late records.
type Joined[K comparable, L, R any] struct {
	left      Keyed[K, L]
	right     Keyed[K, R]
	lateLeft  latePolicy[L]
	lateRight latePolicy[R]
}

// Join starts a join, which a method such as [Joined.Inner] or [Joined.Within] completes, or else [CoGroup], [AsOf] or [Lookup].
func Join[K comparable, L, R any](left Keyed[K, L], right Keyed[K, R]) Joined[K, L, R] {
	return Joined[K, L, R]{left: left, right: right}
}

// DropLate drops late records. The operator's counter "late" counts them.
func (j Joined[K, L, R]) DropLate() Joined[K, L, R] {
	j.lateLeft, j.lateRight = latePolicy[L]{drop: true}, latePolicy[R]{drop: true}
	return j
}

// LateTo sends each side's late records to a side output, which may be the same
// for both. The operator's counter "late" counts them.
func (j Joined[K, L, R]) LateTo(left *Side[L], right *Side[R]) Joined[K, L, R] {
	j.lateLeft, j.lateRight = latePolicy[L]{side: left}, latePolicy[R]{side: right}
	return j
}

// InWindows pairs each left record with each right one of the same key and
// window, when that window fires. Sessions are made of both sides' records.
func (j Joined[K, L, R]) InWindows(id string, windows Windows, options ...Option) Stream[Window[K, Pair[L, R]]] {
	type result = Window[K, Pair[L, R]]
	return coGroup(j, "WindowJoin", id, windows, func(s *Subtask) func(Window[K, Sides[L, R]], func(result)) error {
		clone := cloner[L](s)
		return func(w Window[K, Sides[L, R]], emit func(result)) error {
			for left := range w.Value.Left {
				for right := range w.Value.Right {
					emit(result{w.Key, w.Start, w.End, Pair[L, R]{clone(left), right}, w.Late})
				}
			}
			return nil
		}
	}, options...)
}

// cloner returns a function that copies a record, so that it can be in several
// pairs although whoever gets one may change it.
func cloner[T any](s *Subtask) func(T) T {
	if !s.instance.Rehearsing() {
		if clone := exchange.Copier(s.op, graph.CodecOf[T]()); clone != nil {
			return clone
		}
	}
	return func(record T) T { return record }
}

// CoGroup calls f with both sides' records of each key and window, even if one
// side has none, which is how to write an outer join. The records can be read
// only during the call. An error from f fails the job, unless it has [FailuresTo].
func CoGroup[K comparable, L, R, Out any](j Joined[K, L, R], id string, windows Windows, f func(w Window[K, Sides[L, R]], emit func(Out)) error, options ...Option) Stream[Out] {
	return coGroup(j, "CoGroup", id, windows, func(*Subtask) func(Window[K, Sides[L, R]], func(Out)) error { return f }, options...)
}

// either is a record from one side of a join.
type either[L, R any] struct {
	Pair[L, R]
	isRight bool
}

func coGroup[K comparable, L, R, Out any](j Joined[K, L, R], kind, id string, windows Windows, setUp func(*Subtask) func(Window[K, Sides[L, R]], func(Out)) error, options ...Option) Stream[Out] {
	j.lateLeft, j.lateRight = j.lateLeft.in(windows), j.lateRight.in(windows)
	return process(j.left, kind, id, func(s *Scope[K], emit func(Out)) func(L) error {
		if !windows.wall {
			j.mustBeTimed(s.Subtask)
		}
		if err := windows.check(); err != nil {
			s.Refuse(err)
			return j.handlers(s, nil, nil)
		}
		f := setUp(s.Subtask)
		lefts, rights := newTimeline[L](s, "left", windows.String()), newTimeline[R](s, "right", windows.String())
		keep := func(number int64, record either[L, R]) {
			if record.isRight {
				rights.add(number, record.Right)
			} else {
				lefts.add(number, record.Left)
			}
		}
		add := newWindower(s, windows, "counts", counting(keep), results[int64]{
			fire: func(at span, _ int64) {
				sides := Sides[L, R]{lefts.between(at.start, at.last), rights.between(at.start, at.last)}
				s.op.Check(f(windowOf(s.Key(), at, sides), emit))
			},
			forget: func(before int64) {
				lefts.trim(before)
				rights.trim(before)
			},
			setAside: func(at span, window, reason string) bool {
				sentLeft := setAsideAll(s.Subtask, lefts.between(at.start, at.last), window, reason)
				return setAsideAll(s.Subtask, rights.between(at.start, at.last), window, reason) || sentLeft
			},
		}).add
		return j.handlers(s,
			func(record L) bool { return add(either[L, R]{Pair: Pair[L, R]{Left: record}}) },
			func(record R) bool { return add(either[L, R]{Pair[L, R]{Right: record}, true}) })
	}, options...)
}

func (j Joined[K, L, R]) mustBeTimed(s *Subtask) {
	j.left.mustBeTimed(s, "the left side of a join")
	j.right.mustBeTimed(s, "the right side of a join")
}

// handlers declares the right input, and returns the handler of the left. Each function reports whether its record was on time.
func (j Joined[K, L, R]) handlers(s *Scope[K], addLeft func(L) bool, addRight func(R) bool) func(L) error {
	lateLeft := j.lateLeft.handler(s.Subtask)
	lateRight, sameType := any(lateLeft).(func(R))
	if !sameType || any(j.lateLeft) != any(j.lateRight) {
		lateRight = j.lateRight.handler(s.Subtask)
	}
	Input(s, j.right, orLate(addRight, lateRight))
	return orLate(addLeft, lateLeft)
}
