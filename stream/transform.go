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
			if op.Busy = false; kept {
				emit(record)
			}
		}
	})
}

// transform adds an operator with one input, one output and no state.
func transform[In, Out any](in Stream[In], kind string, setUp func(*Subtask, func(Out)) func(In)) Stream[Out] {
	n, out := in.owner().addUnnamed(kind), &port[Out]{}
	attach(n, in, nil, func(s *Subtask) func(In) { return setUp(s, out.emitter(s)) })
	return out.mustBeRead(n)
}

// attach gives an operator with no key its main input and its set-up function.
func attach[T any](n *node, in Stream[T], group func(T) uint16, setUp func(*Subtask) func(T)) {
	in.connect(n, 0, group, func(c *chain) (handle func(T)) {
		c.setUp(n, func(s *Subtask) { handle = setUp(s) })
		return handle
	})
	n.head = func(c *chain) {
		c.setUp(n, func(s *Subtask) { c.task.SetInput(0, newReceiver(s.op, group, setUp(s))) })
	}
	n.rehearse()
}
