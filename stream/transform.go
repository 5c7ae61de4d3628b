package stream

import "github.com/weirstream/weir/taskmanager/guard"

// Map returns the result of f for each record. Like the functions of [FlatMap]
// and [Filter], f is called by all subtasks at once, and must keep no state.
func Map[In, Out any](in Stream[In], f func(In) Out, options ...Option) Stream[Out] {
	return transform(in, "Map", options, func(s *Subtask, emit func(Out)) func(In) {
		g := pureGuard[In](s)
		if g.Catches() {
			return catching(g, func(record In) (Out, error) { return f(record), nil }, func(_ In, result Out) { emit(result) })
		}
		return func(record In) {
			g.Enter(record)
			result := f(record)
			g.Leave()
			emit(result)
		}
	})
}

// FlatMap returns whatever f emits for each record.
func FlatMap[In, Out any](in Stream[In], f func(record In, emit func(Out)), options ...Option) Stream[Out] {
	return transform(in, "FlatMap", options, func(s *Subtask, emit func(Out)) func(In) {
		g, suspects := guard.New(s.op, inputGuard[In](s, guard.Handler, 0)), s.op.Suspects
		return func(record In) {
			if suspects.Any() && g.Diverts(record) {
				return
			}
			g.Enter(record)
			f(record, emit)
			g.Leave()
		}
	})
}

// Filter returns the records that keep is true of.
func Filter[T any](in Stream[T], keep func(T) bool, options ...Option) Stream[T] {
	return transform(in, "Filter", options, func(s *Subtask, emit func(T)) func(T) {
		g := pureGuard[T](s)
		if g.Catches() {
			return catching(g, func(record T) (bool, error) { return keep(record), nil }, func(record T, kept bool) {
				if kept {
					emit(record)
				}
			})
		}
		return func(record T) {
			g.Enter(record)
			kept := keep(record)
			g.Leave()
			if kept {
				emit(record)
			}
		}
	})
}

// transform adds an operator with one input, one output and no state.
func transform[In, Out any](in Stream[In], kind string, options []Option, setUp func(*Subtask, func(Out)) func(In)) Stream[Out] {
	out := attachWithOutput(in, in.feeds.Graph().AddUnnamed(kind), func(s *Subtask, emit func(Out)) func(In) { return setUp(s.apply(options), emit) })
	return Stream[Out]{out.MustBeRead().Stream()}
}

// catching returns a handler that gives a pure function's result to then, or gives the record up if the function fails.
func catching[In, Result any](g *guard.Guard[In], f func(In) (Result, error), then func(In, Result)) func(In) {
	return func(record In) {
		var result Result
		ok := g.Try(record, func() (err error) {
			result, err = f(record)
			return err
		})
		if ok {
			then(record, result)
		}
	}
}
