package stream

import "github.com/weirstream/weir/stream/graph"

// Stream is a flow of records of type T. Any number of operators may read it,
// and each gets every record.
type Stream[T any] struct{ feeds graph.Stream[T] }

// Union returns the records of all the streams, in no particular order between them.
func Union[T any](first Stream[T], others ...Stream[T]) Stream[T] {
	for _, other := range others {
		first.feeds = first.feeds.Union(other.feeds)
	}
	return first
}

// Rebalance deals the records out evenly among the subtasks of the next
// operator. Without it, each stays with the subtask that emitted it.
//
// For a few minutes after a handler with no key has failed on a record, equal records
// go to the same subtask, so that the record can be found again. See [FailuresTo].
func Rebalance[T any](in Stream[T]) Stream[T] { return Stream[T]{in.feeds.Routed(graph.Rebalance)} }

// attach makes the stream the main input of an operator with no keyed state.
// group is nil unless the stream is routed by key. setUp returns the handler of each record.
func (s Stream[T]) attach(to *graph.Node, group func(T) uint16, setUp func(*Subtask) func(T)) {
	s.feeds.Attach(to, group, func(i *graph.Instance) func(T) { return setUp(newSubtask(i)) })
}

// attachWithOutput is attach for an operator that emits. It returns the operator's output.
func attachWithOutput[In, Out any](in Stream[In], to *graph.Node, setUp func(*Subtask, func(Out)) func(In)) *graph.Port[Out] {
	out := graph.NewPort[Out](to)
	in.attach(to, nil, func(s *Subtask) func(In) { return setUp(s, out.Emitter(s.instance)) })
	return out
}
