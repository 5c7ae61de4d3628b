package stream

// Reduce folds each key's records into one of the same type, and emits the
// result so far after every record. Without a TTL it keeps a key for ever.
func Reduce[K comparable, T any](in Keyed[K, T], id string, reduce func(sofar, next T) T, options ...StateOption) Stream[T] {
	return process(in, "Reduce", id, func(s *Scope[K], emit func(T)) func(T) error {
		result := NewReducing(s, "result", reduce, options...)
		return func(record T) error {
			emit(result.Add(record))
			return nil
		}
	})
}

// Total is a key's accumulator so far.
type Total[K comparable, Acc any] struct {
	Key   K   `json:"key"`
	Value Acc `json:"value"`
}

// Aggregate folds each key's records into an accumulator, which starts as its
// zero value, and emits it after every record. Without a TTL it keeps a key for ever.
func Aggregate[K comparable, T, Acc any](in Keyed[K, T], id string, add func(Acc, T) Acc, options ...StateOption) Stream[Total[K, Acc]] {
	return process(in, "Aggregate", id, func(s *Scope[K], emit func(Total[K, Acc])) func(T) error {
		result := NewAggregating(s, "result", add, options...)
		return func(record T) error {
			emit(Total[K, Acc]{s.Key(), result.Add(record)})
			return nil
		}
	})
}

// Deduplicate passes the first record of each key, and drops the others for as long as it remembers
// that one: give it a [TTL], an [EventTimeTTL] or [KeepForever]. The operator's counter "duplicates" counts what it drops.
func Deduplicate[K comparable, T any](in Keyed[K, T], id string, remember StateOption, options ...Option) Stream[T] {
	return process(in, "Deduplicate", id, func(s *Scope[K], emit func(T)) func(T) error {
		seen, duplicates := NewValue[bool](s, "seen", mustKeep(s.Subtask, remember)), s.Counter("duplicates")
		return func(record T) error {
			if _, again := seen.Get(); again {
				duplicates.Add(1)
				return nil
			}
			seen.Set(true)
			emit(record)
			return nil
		}
	}, options...)
}

// Latest puts each record as the row of its key, unless the key has had one with a later event time.
// Of two with the same time, the one that comes last wins. It emits at once, and no record is late.
//
// keep says how long it remembers the time of a key's row: it is a [TTL], an [EventTimeTTL] or [KeepForever].
func Latest[K comparable, T any](in Keyed[K, T], id string, keep StateOption, options ...Option) Stream[Change[T]] {
	return process(in, "Latest", id, func(s *Scope[K], emit func(Change[T])) func(T) error {
		in.mustBeTimed(s.Subtask, "Latest")
		clock, latest := s.op.Clock, NewValue[int64](s, "time", mustKeep(s.Subtask, keep))
		return func(record T) error {
			if t, ok := latest.Get(); !ok || t <= clock.Record {
				latest.Set(clock.Record)
				emit(Change[T]{Row: record})
			}
			return nil
		}
	}, options...)
}
