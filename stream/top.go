package stream

import (
	"fmt"
	"slices"
	"sort"
)

// Ranked is a record and its place among those of its key. The first has rank 1.
type Ranked[K comparable, T any] struct {
	Key   K   `json:"key"`
	Rank  int `json:"rank"`
	Value T   `json:"value"`
}

// Top keeps the n records of each key that come first in the order of compare, which is as for [slices.SortFunc].
// Of two equal records, the one that came first ranks higher. The key of a row is its Key and Rank.
// When a record gets in, Top puts its row and those of the records that it moves down.
//
// keep says how long a key's ranking is kept after its last record: it is a [TTL], an [EventTimeTTL] or [KeepForever].
// A key that returns after that starts again from rank 1, and its old rows stand until it replaces them.
func Top[K comparable, T any](in Keyed[K, T], id string, n int, compare func(a, b T) int, keep StateOption, options ...Option) Stream[Change[Ranked[K, T]]] {
	return process(in, "Top", id, func(s *Scope[K], emit func(Change[Ranked[K, T]])) func(T) error {
		rank, clone := ranking[T]{n, compare}, cloner[T](s.Subtask)
		rank.check(s.Subtask)
		top := NewValue[[]T](s, "top", mustKeep(s.Subtask, keep), keptFor(rank.String()))
		var (
			adding T
			place  int
			moved  []T
		)
		add := func(top *[]T) {
			place, moved = rank.placeOf(*top, adding), moved[:0]
			if place == n {
				return
			}
			*top, moved = rank.insert(*top, place, clone(adding)), append(moved, adding)
			for _, record := range (*top)[place+1:] {
				moved = append(moved, clone(record))
			}
		}
		update := func() { top.Update(add) }
		return func(record T) error {
			adding = record
			s.writeOnTime(update)
			for i, record := range moved {
				emit(Change[Ranked[K, T]]{Row: Ranked[K, T]{s.Key(), place + i + 1, record}})
			}
			return nil
		}
	}, options...)
}

// TopWindows gives the n records of each window that come first in the order of compare, in that order. It keeps no others.
// Which of two equal records ranks higher depends on how they arrive, so let compare tell all records apart.
func TopWindows[K comparable, T any](w Windowed[K, T], id string, n int, compare func(a, b T) int, options ...Option) Stream[Window[K, []T]] {
	rank := ranking[T]{n, compare}
	f := foldFromZero(rank.add, func(top, more []T) []T {
		for _, record := range more {
			top = rank.add(top, record)
		}
		return top
	})
	f.settings = rank.String() + " in "
	return foldWindows(w, "TopWindows", id, f, append([]Option{rank.check}, options...))
}

// ranking keeps the first n records in a sorted slice.
type ranking[T any] struct {
	n       int
	compare func(a, b T) int
}

// String is stored in snapshots, so it never changes.
func (r ranking[T]) String() string { return fmt.Sprintf("rankings of %d records", r.n) }

func (r ranking[T]) check(s *Subtask) {
	if r.n < 1 {
		s.Refuse(fmt.Errorf("%v would hold nothing: give an n of 1 or more", r))
	}
}

// placeOf returns the index that a record would get, which is n if it does not get in.
func (r ranking[T]) placeOf(top []T, record T) int {
	if len(top) == r.n && r.compare(record, top[r.n-1]) >= 0 {
		return r.n
	}
	return sort.Search(len(top), func(i int) bool { return r.compare(record, top[i]) < 0 })
}

func (r ranking[T]) insert(top []T, place int, record T) []T {
	return slices.Insert(top[:min(len(top), r.n-1)], place, record)
}

func (r ranking[T]) add(top []T, record T) []T {
	if place := r.placeOf(top, record); place < r.n {
		return r.insert(top, place, record)
	}
	return top
}
