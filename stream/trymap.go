package stream

import "github.com/weirstream/weir/taskmanager/guard"

// TryMap is [Map] for a function that can fail. A record that it fails on, with an error or a
// panic, goes to the side output, and the operator's counter "failed" counts it. A
// [Retryable] error is no fault of the record, so it restarts the job instead,
// and a [Fatal] one fails it.
func TryMap[In, Out any](in Stream[In], f func(In) (Out, error), failures *Side[Failed[In]]) Stream[Out] {
	return transform(in, "TryMap", []Option{FailuresTo(failures)}, func(s *Subtask, emit func(Out)) func(In) {
		config := inputGuard[In](s, guard.Pure, 0)
		config.Routine = true
		return catching(guard.New(s.op, config), f, func(_ In, result Out) { emit(result) })
	})
}
