package stream

import (
	"errors"

	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/exchange"
	"github.com/weirstream/weir/taskmanager/guard"
)

// ProcessUnkeyed adds an operator with no key. Its set-up function may declare
// operator state, further inputs, side outputs and hooks, and returns the
// handler of the main input. An error from a handler fails the job, unless it has [FailuresTo].
//
// The id names the operator's state in snapshots, so keep it when the job changes.
func ProcessUnkeyed[In, Out any](in Stream[In], id string, setUp func(s *Subtask, emit func(Out)) func(In) error, options ...Option) Stream[Out] {
	n := in.feeds.Graph().Add("ProcessUnkeyed", id)
	n.Regroups = true
	out := attachWithOutput(in, n, func(s *Subtask, emit func(Out)) func(In) {
		handle := setUp(s.apply(options), emit)
		return guardHandler(s, inputGuard[In](s, guard.Handler, 0), handle)
	})
	return Stream[Out]{out.Stream()}
}

// UnkeyedInput declares another input of an operator with no key, and its handler.
func UnkeyedInput[T any](s *Subtask, in Stream[T], handle func(T) error) {
	addUnkeyedInput(s, in, false, handle)
}

func addUnkeyedInput[T any](s *Subtask, in Stream[T], broadcast bool, handle func(T) error) (number int) {
	number = in.feeds.AddInput(s.instance, nil)
	config := inputGuard[T](s, guard.Handler, number)
	config.Broadcast = broadcast
	s.instance.SetInput(number, exchange.NewInput(s.op, graph.CodecOf[T](), nil, guardHandler(s, config, handle)))
	return number
}

var errNoHandler = errors.New("the set-up function returned no handler")

func guardHandler[T any](s *Subtask, config guard.Config[T], handle func(T) error) func(T) {
	if handle == nil {
		s.Refuse(errNoHandler)
	}
	return guard.New(s.op, config).Handler(handle)
}
