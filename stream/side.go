package stream

import "github.com/weirstream/weir/stream/graph"

// Side is a stream that operators emit to beside their main output.
type Side[T any] struct{ ports *graph.Side[T] }

// NewSide returns a side output. Give it to one or more operators, and then read its [Side.Stream].
func NewSide[T any](job *Job) *Side[T] { return &Side[T]{graph.NewSide[T](job.graph())} }

// Emitter declares that an operator emits to the side output, and returns the function that does.
func (side *Side[T]) Emitter(scope AnyScope) func(T) {
	return side.ports.Emitter(scope.subtask().instance)
}

// Stream returns all that is emitted to the side output.
func (side *Side[T]) Stream() Stream[T] { return Stream[T]{side.ports.Stream()} }
