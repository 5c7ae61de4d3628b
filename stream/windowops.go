package stream

import (
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/eventtime"
)

// AggregateWindows folds each window's records into an accumulator, which starts
// as its zero value, as they come. A window with no records has no result.
//
// Sliding windows and sessions are aggregated in parts, which merge puts
// together, the earlier first. For tumbling windows it may be nil.
func AggregateWindows[K comparable, T, Acc any](w Windowed[K, T], id string, add func(Acc, T) Acc, merge func(Acc, Acc) Acc, options ...Option) Stream[Window[K, Acc]] {
	first := func(record T) Acc {
		var zero Acc
		return add(zero, record)
	}
	return foldWindows(w, "AggregateWindows", id, fold[T, Acc]{first: first, add: add, merge: merge}, options)
}

// ReduceWindows folds each window's records into one of the same type, as they
// come. Reduce must be associative, and should not depend on their order.
func ReduceWindows[K comparable, T any](w Windowed[K, T], id string, reduce func(T, T) T, options ...Option) Stream[Window[K, T]] {
	return foldWindows(w, "ReduceWindows", id, fold[T, T]{first: func(record T) T { return record }, add: reduce, merge: reduce}, options)
}

// Number is a type that [SumWindows] can add up.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// SumWindows adds up a number over each window's records.
func SumWindows[K comparable, T any, N Number](w Windowed[K, T], id string, amount func(T) N, options ...Option) Stream[Window[K, N]] {
	add := func(sum N, record T) N { return sum + amount(record) }
	return foldWindows(w, "SumWindows", id, fold[T, N]{first: amount, add: add, merge: plus[N]}, options)
}

func plus[N Number](a, b N) N { return a + b }

func foldWindows[K comparable, T, Acc any](w Windowed[K, T], kind, id string, f fold[T, Acc], options []Option) Stream[Window[K, Acc]] {
	return process(w.in, kind, id, func(s *Scope[K], emit func(Window[K, Acc])) func(T) error {
		if f.merge == nil && w.windows.merges() {
			s.Refuse(errors.New("sliding windows and sessions need a function that merges two accumulators"))
		}
		return w.handler(s, newWindower(s, w.windows, "aggregates", f, results[Acc]{
			fire: func(at span, acc Acc) { emit(windowOf(s.Key(), at, acc)) },
		}))
	}, options...)
}

// ProcessWindows keeps all records, and calls f with those of each window, in
// order of event time. They can be read only during the call, as often as it
// likes, and need not fit in memory. An error from f fails the job, unless it has [FailuresTo].
func ProcessWindows[K comparable, T, Out any](w Windowed[K, T], id string, f func(w Window[K, iter.Seq[T]], emit func(Out)) error, options ...Option) Stream[Out] {
	return processWindows(w, "ProcessWindows", id, f, options...)
}

// CollectWindows gives each window's records as a slice, in order of event time.
func CollectWindows[K comparable, T any](w Windowed[K, T], id string) Stream[Window[K, []T]] {
	return processWindows(w, "CollectWindows", id, func(w Window[K, iter.Seq[T]], emit func(Window[K, []T])) error {
		emit(Window[K, []T]{w.Key, w.Start, w.End, slices.Collect(w.Value), w.Late})
		return nil
	})
}

func processWindows[K comparable, T, Out any](w Windowed[K, T], kind, id string, f func(Window[K, iter.Seq[T]], func(Out)) error, options ...Option) Stream[Out] {
	return process(w.in, kind, id, func(s *Scope[K], emit func(Out)) func(T) error {
		records := newTimeline[T](s, "records", w.windows.String())
		return w.handler(s, newWindower(s, w.windows, "counts", counting(records.add), results[int64]{
			fire: func(at span, _ int64) {
				s.op.Check(f(windowOf(s.Key(), at, records.between(at.start, at.last)), emit))
			},
			forget: func(before int64) { records.trim(before) },
			setAside: func(at span, window, reason string) bool {
				return setAsideAll(s.Subtask, records.between(at.start, at.last), window, reason)
			},
		}))
	}, options...)
}

// handler returns the handler of the windowed input.
func (w Windowed[K, T]) handler(s *Scope[K], add windower[T]) func(T) error {
	w.in.mustBeTimed(s.Subtask, "a window")
	return orLate(add, w.late.handler(s.Subtask))
}

// orLate returns a handler that gives late the records that add does not take.
func orLate[T any](add func(T) bool, late func(T)) func(T) error {
	return func(record T) error {
		if !add(record) {
			late(record)
		}
		return nil
	}
}

// A windower adds a record to the current key's windows, unless it is late, and reports whether it did.
type windower[T any] func(T) bool

// fold is how records become an accumulator.
type fold[T, Acc any] struct {
	first func(T) Acc
	add   func(Acc, T) Acc
	merge func(Acc, Acc) Acc
}

// counting is the fold of an operator that keeps the records themselves. Those
// with the same time share an accumulator, so its count tells them apart.
func counting[T any](keep func(number int64, record T)) fold[T, int64] {
	add := func(count int64, record T) int64 {
		keep(count, record)
		return count + 1
	}
	return fold[T, int64]{first: func(record T) int64 { return add(0, record) }, add: add, merge: plus[int64]}
}

// results is where a windower's windows go.
type results[Acc any] struct {
	fire func(span, Acc)
	// forget, if set, hears that no window needs the current key's records from before a time.
	forget func(before int64)
	// setAside, if set, is as in [guardWindows].
	setAside func(at span, window, reason string) bool
}

// span is a window that fires, in microseconds.
type span struct {
	start, last, end int64
	late             bool
}

func windowOf[K comparable, V any](key K, at span, value V) Window[K, V] {
	return Window[K, V]{key, boundOf(at.start), boundOf(at.end), value, at.late}
}

func boundOf(micros int64) time.Time { return eventtime.Time(min(micros, eventtime.Latest)) }

// newWindower declares the state and the timer of some windows.
func newWindower[K comparable, T, Acc any](s *Scope[K], w Windows, name string, f fold[T, Acc], r results[Acc]) windower[T] {
	if err := w.check(); err != nil {
		s.Refuse(err)
		return nil
	}
	if w.sessions {
		return newSessions(s, w, name, f, r).add
	}
	return newPanes(s, w, name, f, r).add
}

// never is later than any window.
const never = math.MaxInt64
