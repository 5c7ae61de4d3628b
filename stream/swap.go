package stream

// Swap replaces a source or sink, by its id, when a job is compiled for a test.
type Swap struct {
	id   string
	with any // a Sink[T] or a sourceSetUp[T]
}

// SwapSource replaces the source with the given id.
func SwapSource[T, P any](id string, source Source[T, P]) Swap { return Swap{id, source.setUp()} }

// SwapSink replaces the sink with the given id.
func SwapSink[T any](id string, sink Sink[T]) Swap { return Swap{id, sink} }

// swapped returns what replaces a source or sink, or else the original.
func swapped[C any](n *node, original C) C {
	swap, ok := n.job.swaps[n.id]
	if !ok {
		return original
	}
	delete(n.job.swaps, n.id)
	replacement, fits := swap.with.(C)
	if !fits {
		n.mistakef("%q cannot be swapped: it is a %T, and its replacement a %T", n.id, original, swap.with)
		return original
	}
	return replacement
}
