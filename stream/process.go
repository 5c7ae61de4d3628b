package stream

import (
	"errors"

	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/exchange"
)

// ProcessUnkeyed adds an operator with no key. Its set-up function may declare
// operator state, further inputs, side outputs and hooks, and returns the
// handler of the main input. An error from a handler fails the job.
//
// The id names the operator's state in snapshots, so keep it when the job changes.
func ProcessUnkeyed[In, Out any](in Stream[In], id string, setUp func(s *Subtask, emit func(Out)) func(In) error) Stream[Out] {
	n := in.feeds.Graph().Add("ProcessUnkeyed", id)
	n.Regroups = true
	out := attachWithOutput(in, n, func(s *Subtask, emit func(Out)) func(In) { return guard(s, setUp(s, emit)) })
	return Stream[Out]{out.Stream()}
}

// UnkeyedInput declares another input of an operator with no key, and its handler.
func UnkeyedInput[T any](s *Subtask, in Stream[T], handle func(T) error) {
	addUnkeyedInput(s, in, handle)
}

func addUnkeyedInput[T any](s *Subtask, in Stream[T], handle func(T) error) (number int) {
	number = in.feeds.AddInput(s.instance, nil)
	s.instance.SetInput(number, exchange.NewInput(s.op, graph.CodecOf[T](), nil, guard(s, handle)))
	return number
}

var errNoHandler = errors.New("the set-up function returned no handler")

// guard blames a handler's errors and panics on its operator. It also keeps
// the handler's [Subtask.Stamp] from reaching the operator that called it.
func guard[T any](s *Subtask, handle func(T) error) func(T) {
	if handle == nil {
		s.Refuse(errNoHandler)
	}
	op, clock := s.op, s.op.Clock
	return func(record T) {
		stamp := clock.Record
		op.Busy = true
		if err := handle(record); err != nil {
			op.Fail(err)
		}
		op.Busy, clock.Record = false, stamp
	}
}
