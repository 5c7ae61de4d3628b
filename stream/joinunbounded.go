package stream

// Inner pairs each left record with each right one of the same key, however far apart they are,
// as soon as the second comes. It needs no event time, and no record is late.
//
// keep says how long a record waits for matches: it is a [TTL], an [EventTimeTTL] or [KeepForever].
func (j Joined[K, L, R]) Inner(id string, keep StateOption, options ...Option) Stream[Pair[L, R]] {
	return unboundedJoin(j, id, keep, innerRows[L, R](), func(row Pair[L, R], _ bool) Pair[L, R] { return row }, options)
}

// Left is [Joined.Inner], and also puts a row with a nil Right for each left record that finds no match.
// If a match comes while the record is kept, it deletes that row and then puts the pair.
// The key of a row is its two records. A record that expires leaves its rows as they are.
func (j Joined[K, L, R]) Left(id string, keep StateOption, options ...Option) Stream[Change[Pair[L, *R]]] {
	return unboundedJoin(j, id, keep, leftRows[L, R](), changeOf, options)
}

// Full is [Joined.Left] for the records of both sides.
func (j Joined[K, L, R]) Full(id string, keep StateOption, options ...Option) Stream[Change[Pair[*L, *R]]] {
	return unboundedJoin(j, id, keep, fullRows[L, R](), changeOf, options)
}

func changeOf[T any](row T, deleted bool) Change[T] { return Change[T]{row, deleted} }

func unboundedJoin[K comparable, L, R, Row, Out any](j Joined[K, L, R], id string, keep StateOption, rows joinRows[L, R, Row], result func(row Row, deleted bool) Out, options []Option) Stream[Out] {
	return process(j.left, "Join", id, func(s *Scope[K], emit func(Out)) func(L) error {
		keep := mustKeep(s.Subtask, keep)
		put := func(row Row) { emit(result(row, false)) }
		remove := func(row Row) { emit(result(row, true)) }
		lefts := newUnboundedSide(s, "left", keep, emitting(rows.leftAlone, put), emitting(rows.leftAlone, remove))
		rights := newUnboundedSide(s, "right", keep, emitting(rows.rightAlone, put), emitting(rows.rightAlone, remove))
		Input(s, j.right, unboundedMatcher(s.Subtask, rights, lefts, func(right R, left L) { put(rows.both(left, right)) }))
		return unboundedMatcher(s.Subtask, lefts, rights, func(left L, right R) { put(rows.both(left, right)) })
	}, options...)
}

// unboundedSide holds one side's records until they expire.
type unboundedSide[T any] struct {
	records *List[T]
	// unmatched has a copy of each record whose row with no match stands. The copy expires together with the record.
	// It and the two functions are nil if the join has no such rows for this side.
	unmatched             *List[T]
	putAlone, deleteAlone func(T)
}

func newUnboundedSide[K comparable, T any](s *Scope[K], name string, keep StateOption, putAlone, deleteAlone func(T)) *unboundedSide[T] {
	side := &unboundedSide[T]{records: NewList[T](s, name, keep), putAlone: putAlone, deleteAlone: deleteAlone}
	if putAlone != nil {
		side.unmatched = NewList[T](s, name+"-unmatched", keep)
	}
	return side
}

// unboundedMatcher returns the handler of one side's records.
func unboundedMatcher[T, Other any](s *Subtask, own *unboundedSide[T], others *unboundedSide[Other], put func(T, Other)) func(T) error {
	clone := cloner[T](s)
	return func(record T) error {
		own.records.Append(record)
		if others.unmatched != nil {
			for other := range others.unmatched.All() {
				others.deleteAlone(other)
			}
			others.unmatched.Clear()
		}
		matched := false
		for other := range others.records.All() {
			matched = true
			put(clone(record), other)
		}
		if !matched && own.unmatched != nil {
			own.unmatched.Append(record)
			own.putAlone(record)
		}
		return nil
	}
}
