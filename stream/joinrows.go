package stream

// joinRows says how an inner, left or full join makes its results.
type joinRows[L, R, Row any] struct {
	// name is part of the settings that snapshots store.
	name string
	both func(L, R) Row
	// leftAlone and rightAlone make the result of a record with no match. Each is nil if such a record has no result.
	leftAlone  func(L) Row
	rightAlone func(R) Row
}

func innerRows[L, R any]() joinRows[L, R, Pair[L, R]] {
	return joinRows[L, R, Pair[L, R]]{name: "a join", both: func(left L, right R) Pair[L, R] { return Pair[L, R]{left, right} }}
}

func leftRows[L, R any]() joinRows[L, R, Pair[L, *R]] {
	return joinRows[L, R, Pair[L, *R]]{
		name:      "a left join",
		both:      func(left L, right R) Pair[L, *R] { return Pair[L, *R]{left, &right} },
		leftAlone: func(left L) Pair[L, *R] { return Pair[L, *R]{Left: left} },
	}
}

func fullRows[L, R any]() joinRows[L, R, Pair[*L, *R]] {
	return joinRows[L, R, Pair[*L, *R]]{
		name:       "a full join",
		both:       func(left L, right R) Pair[*L, *R] { return Pair[*L, *R]{&left, &right} },
		leftAlone:  func(left L) Pair[*L, *R] { return Pair[*L, *R]{Left: &left} },
		rightAlone: func(right R) Pair[*L, *R] { return Pair[*L, *R]{Right: &right} },
	}
}

// emitting returns a function that emits a record's row, or nil if row is nil.
func emitting[T, Row any](row func(T) Row, emit func(Row)) func(T) {
	if row == nil {
		return nil
	}
	return func(record T) { emit(row(record)) }
}
