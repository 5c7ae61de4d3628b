package stream

// Map returns the result of f for each record. Like the functions of [FlatMap]
// and [Filter], f is called by all subtasks at once, and must keep no state.
func Map[In, Out any](in Stream[In], f func(In) Out) Stream[Out] {
	return transform(in, "Map", func(s *Subtask, emit func(Out)) func(In) {
		op := s.op
		return func(record In) {
			op.Busy = true
			result := f(record)
			op.Busy = false
			emit(result)
		}
	})
}

// FlatMap returns whatever f emits for each record.
func FlatMap[In, Out any](in Stream[In], f func(record In, emit func(Out))) Stream[Out] {
	return transform(in, "FlatMap", func(s *Subtask, emit func(Out)) func(In) {
		op := s.op
		return func(record In) {
			op.Busy = true
			f(record, emit)
			op.Busy = false
		}
	})
}

// Filter returns the records that keep is true of.
func Filter[T any](in Stream[T], keep func(T) bool) Stream[T] {
	return transform(in, "Filter", func(s *Subtask, emit func(T)) func(T) {
		op := s.op
		return func(record T) {
			op.Busy = true
			kept := keep(record)
			op.Busy = false
			if kept {
				emit(record)
			}
		}
	})
}

// transform adds an operator with one input, one output and no state.
func transform[In, Out any](in Stream[In], kind string, setUp func(*Subtask, func(Out)) func(In)) Stream[Out] {
	return Stream[Out]{attachWithOutput(in, in.feeds.Graph().AddUnnamed(kind), setUp).MustBeRead().Stream()}
}
