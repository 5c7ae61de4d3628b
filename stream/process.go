package stream

import "errors"

// ProcessUnkeyed adds an operator with no key. Its set-up function may declare
// operator state, further inputs, side outputs and hooks, and returns the
// handler of the main input. An error from a handler fails the job.
//
// The id names the operator's state in snapshots, so keep it when the job changes.
func ProcessUnkeyed[In, Out any](in Stream[In], id string, setUp func(s *Subtask, emit func(Out)) func(In) error) Stream[Out] {
	n, out := in.owner().add("ProcessUnkeyed", id), &port[Out]{}
	n.regroups = true
	attach(n, in, nil, func(s *Subtask) func(In) { return guard(s, setUp(s, out.emitter(s))) })
	return out.stream(n)
}

// UnkeyedInput declares another input of an operator with no key, and its handler.
func UnkeyedInput[T any](s *Subtask, in Stream[T], handle func(T) error) {
	s.op.SetInput(addInput(s, in, nil), newReceiver(s.op, nil, guard(s, handle)))
}

// addInput returns the number of the operator's next input. At planning it connects the stream to it.
func addInput[T any](s *Subtask, in Stream[T], group func(T) uint16) int {
	s.mustBeSettingUp("an input")
	if s.chain.planning {
		if len(s.node.inputs) == 0 {
			s.Refuse(errors.New("a source can have no input"))
		}
		in.connect(s.node, s.inputs, group, nil)
	}
	s.inputs++
	return s.inputs - 1
}

var errNoHandler = errors.New("the set-up function returned no handler")

// guard makes a handler's errors and panics the operator's, and keeps its
// [Subtask.Stamp] from the operator that called it.
func guard[T any](s *Subtask, handle func(T) error) func(T) {
	if handle == nil {
		s.refuseAt(s.node.site, errNoHandler)
	}
	op := s.op
	return func(record T) {
		stamp := op.Clock.Record
		op.Busy = true
		if err := handle(record); err != nil {
			op.Fail(err)
		}
		op.Busy, op.Clock.Record = false, stamp
	}
}
