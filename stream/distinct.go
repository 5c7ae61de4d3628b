package stream

import "math"

// CountDistinct counts the different values among each key's records, exactly, and emits the count each time it grows.
// Values follow the rules of keys: see [KeyBy].
//
// keep says how long it remembers a value after counting it: it is a [TTL], an [EventTimeTTL] or [KeepForever].
// A value that returns after that counts again, and a key that gets no new value for so long starts from zero.
func CountDistinct[K, V comparable, T any](in Keyed[K, T], id string, value func(T) V, keep StateOption, options ...Option) Stream[Total[K, int64]] {
	return process(in, "CountDistinct", id, func(s *Scope[K], emit func(Total[K, int64])) func(T) error {
		keep := mustKeep(s.Subtask, keep)
		seen, count := NewMap[V, bool](s, "seen", keep), NewValue[int64](s, "count", keep)
		return func(record T) error {
			v := value(record)
			n, counting := count.Get()
			if !counting {
				seen.Clear() // By event time, a value can outlive a count that an older record wrote.
			} else if _, again := seen.Get(v); again {
				return nil
			}
			s.writeOnTime(func() {
				seen.Set(v, true)
				count.Set(n + 1)
			})
			emit(Total[K, int64]{s.Key(), n + 1})
			return nil
		}
	}, options...)
}

// sighting says that a value was seen in the part of a window that starts at Time.
type sighting[V comparable] struct {
	Time int64
	// Real is false only in the bounds of a range, which so come before every value of their time.
	Real  bool
	Value V
}

// CountDistinctWindows counts the different values among each window's records, exactly. Values follow the rules of keys: see [KeyBy].
// A sliding window or a session holds its values in memory while it fires.
func CountDistinctWindows[K, V comparable, T any](w Windowed[K, T], id string, value func(T) V, options ...Option) Stream[Window[K, int64]] {
	return windowOperator(w, "CountDistinctWindows", id, options, func(s *Scope[K], out windowOutputs[Window[K, int64]]) windower[T] {
		seen := NewMap[sighting[V], bool](s, "seen", keptFor(w.windows.String()))
		clock, partOf := s.op.Clock, w.windows.parts()
		count := func(n int64, record T) int64 {
			at := sighting[V]{partOf(clock.Record), true, value(record)}
			if _, again := seen.Get(at); again {
				return n
			}
			seen.Set(at, true)
			return n + 1
		}
		countAcrossParts := func(at span) int64 {
			values := map[V]struct{}{}
			for next := range seen.From(sighting[V]{Time: at.start}) {
				if next.Time > at.last {
					break
				}
				values[next.Value] = struct{}{}
			}
			return int64(len(values))
		}
		return newWindower(s, w.windows, "counts", foldFromZero(count, plus[int64]), results[int64]{
			fire: func(at span, n int64) {
				if w.windows.merges() {
					n = countAcrossParts(at)
				}
				out.of(at)(windowOf(s.Key(), at, n))
			},
			forget: func(before int64) { seen.DeleteRange(sighting[V]{Time: math.MinInt64}, sighting[V]{Time: before}) },
		}).windower
	})
}
