package stream

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/eventtime"
	"github.com/weirstream/weir/stream/graph"
)

// AggregateWindows folds each window's records into an accumulator, which starts
// as its zero value, as they come. A window with no records has no result.
//
// Sliding windows and sessions are aggregated in parts, which merge puts
// together, the earlier first. For tumbling windows it may be nil, but with it a hot key's
// records are added up by all the subtasks that have them. Merging two parts must give what adding their records would.
//
// That combining, which [SumWindows] and [ReduceWindows] do too, must change no result and no late record. So
// nothing is combined:
//
//   - in sessions, or in windows by count or by the wall clock;
//   - if the accumulator has floats, slices, maps or pointers, or more than 256 bytes;
//   - if the record has marshalers, or fields that are not stored;
//   - under [FailuresTo] or --skip, or by a subtask that has been idle since the job last started.
func AggregateWindows[K comparable, T, Acc any](w Windowed[K, T], id string, add func(Acc, T) Acc, merge func(Acc, Acc) Acc, options ...Option) Stream[Window[K, Acc]] {
	return foldWindows(w, "AggregateWindows", id, foldFromZero(add, merge), options)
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
	takesParts := combines(w, f)
	if takesParts {
		w.in.stream = combined(w, f)
	}
	return windowOperator(w, kind, id, options, func(s *Scope[K], out windowOutputs[Window[K, Acc]]) windower[T] {
		if f.merge == nil && w.windows.merges() {
			s.Refuse(errors.New("sliding windows and sessions need a function that merges two accumulators"))
		}
		windows := newWindower(s, w.windows, "aggregates", f, results[Acc]{
			fire: func(at span, acc Acc) { out.of(at)(windowOf(s.Key(), at, acc)) },
		})
		if takesParts {
			setPartInput(s, func(part Acc) {
				windows.addPart(part)
				out.changed()
			})
		}
		return windows.windower
	})
}

// ProcessWindows keeps all records, and calls f with those of each window, in
// order of event time. They can be read only during the call, as often as it
// likes, and need not fit in memory. An error from f fails the job, unless it has [FailuresTo].
func ProcessWindows[K comparable, T, Out any](w Windowed[K, T], id string, f func(w Window[K, iter.Seq[T]], emit func(Out)) error, options ...Option) Stream[Out] {
	return processWindows(w, "ProcessWindows", id, f, options...)
}

// CollectWindows gives each window's records as a slice, in order of event time.
func CollectWindows[K comparable, T any](w Windowed[K, T], id string, options ...Option) Stream[Window[K, []T]] {
	return processWindows(w, "CollectWindows", id, func(w Window[K, iter.Seq[T]], emit func(Window[K, []T])) error {
		emit(Window[K, []T]{w.Key, w.Start, w.End, slices.Collect(w.Value), w.Late})
		return nil
	}, options...)
}

func processWindows[K comparable, T, Out any](w Windowed[K, T], kind, id string, f func(Window[K, iter.Seq[T]], func(Out)) error, options ...Option) Stream[Out] {
	return windowOperator(w, kind, id, options, func(s *Scope[K], out windowOutputs[Out]) windower[T] {
		records := newTimeline[T](s, "records", w.windows.String())
		return newWindower(s, w.windows, "counts", counting(records.add), results[int64]{
			fire: func(at span, _ int64) {
				s.op.Check(f(windowOf(s.Key(), at, records.between(at.start, at.last)), out.of(at)))
			},
			forget: records.trim,
			setAside: func(at span, window, reason string) bool {
				// The records of an early result are still in their window.
				return !at.early && setAsideAll(s.Subtask, records.between(at.start, at.last), window, reason)
			},
		}).windower
	})
}

// windowOperator adds an operator on windows, with their policies for late records and early results.
func windowOperator[K comparable, T, Out any](w Windowed[K, T], kind, id string, options []Option, setUp func(*Scope[K], windowOutputs[Out]) windower[T]) Stream[Out] {
	return process(w.in, kind, id, func(s *Scope[K], emit func(Out)) func(T) error {
		out := windowOutputs[Out]{whole: emit, early: earlyEmitter[Out](s.Subtask, w.early), changed: func() {}}
		late := w.late.in(w.windows).handler(s.Subtask)
		if !w.windows.wall {
			w.in.mustBeTimed(s.Subtask, "a window")
		}
		if err := w.windows.check(); err != nil {
			s.Refuse(err)
			return orLate(nil, late)
		}
		if w.early == nil {
			return orLate(setUp(s, out).add, late)
		}
		var windows windower[T]
		out.changed = newEarlyAlarm(s, w.windows, w.early.interval, func(after int64) { windows.fireOpen(after) })
		windows = setUp(s, out)
		return orLate(func(record T) bool {
			added := windows.add(record)
			if added {
				out.changed()
			}
			return added
		}, late)
	}, options...)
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

// A windower keeps the current key's windows.
type windower[T any] struct {
	// add adds a record unless it is late, and reports whether it did.
	add func(T) bool
	// fireOpen gives an early result for each window that has not fired by a time.
	fireOpen func(after int64)
}

// foldingWindower is a windower of a certain accumulator.
type foldingWindower[T, Acc any] struct {
	windower[T]
	// addPart merges the accumulator of some records into the pane of the current time. It is nil unless the windows are made of panes.
	addPart func(Acc)
}

// fold is how records become an accumulator.
type fold[T, Acc any] struct {
	first func(T) Acc
	add   func(Acc, T) Acc
	merge func(Acc, Acc) Acc
	// fromZero says that first is add on the zero value.
	fromZero bool
	// settings, if not empty, describes what else than the windows gives an accumulator its meaning. Snapshots store it.
	settings string
}

// owner returns a function that makes a record fit to be added to an accumulator which stays in state as it is.
func (fold[T, Acc]) owner(s *Subtask) func(T) T {
	if canGrow[Acc]() {
		return cloner[T](s)
	}
	return func(record T) T { return record }
}

// canGrow reports whether a type has slices, maps or pointers.
func canGrow[T any]() bool {
	c := graph.CodecOf[T]()
	return c != nil && !c.Plain()
}

func foldFromZero[T, Acc any](add func(Acc, T) Acc, merge func(Acc, Acc) Acc) fold[T, Acc] {
	first := func(record T) Acc {
		var zero Acc
		return add(zero, record)
	}
	return fold[T, Acc]{first: first, add: add, merge: merge, fromZero: true}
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
	// wall says that the bounds are times on the wall clock.
	late, early, wall bool
}

// appendIdentity appends bytes that are the same when a replay fires the window again.
func (at span) appendIdentity(dst []byte) []byte {
	if at.early {
		dst = append(dst, "early"...)
	}
	if at.wall {
		return dst
	}
	return binary.AppendVarint(binary.AppendVarint(dst, at.start), at.end)
}

func windowOf[K comparable, V any](key K, at span, value V) Window[K, V] {
	return Window[K, V]{key, boundOf(at.start), boundOf(at.end), value, at.late}
}

func boundOf(micros int64) time.Time { return eventtime.Time(min(micros, eventtime.Latest)) }

// newWindower declares the state and the timer of some windows, which must have passed their check.
func newWindower[K comparable, T, Acc any](s *Scope[K], w Windows, name string, f fold[T, Acc], r results[Acc]) (windows foldingWindower[T, Acc]) {
	switch w.kind {
	case byCount:
		windows.windower = newCounted(s, w, name, f, r)
		return windows
	case inSessions:
		open := newSessions(s, w, name, f, r)
		windows.windower = windower[T]{open.add, open.fireOpen}
	default:
		open := newPanes(s, w, name, f, r)
		windows.windower, windows.addPart = windower[T]{open.add, open.fireOpen}, open.addPart
	}
	if add := windows.add; w.wall {
		windows.add = func(record T) bool {
			s.op.Clock.Record = s.table.WallTime()
			return add(record)
		}
	}
	return windows
}

// never is later than any window.
const never = math.MaxInt64
