package graph

// Swaps holds what replaces sources and sinks in a test, by their ids. Each value is a stream.Source[T, int] or a stream.Sink[T], for a T of its own.
type Swaps map[string]any

// Swapped returns what replaces a source or sink, if a test has given it a replacement. It is a mistake if that is no C.
func Swapped[C any](n *Node) (replacement C, ok bool) {
	swap, swapped := n.graph.swaps[n.ID]
	delete(n.graph.swaps, n.ID)
	replacement, ok = swap.(C)
	if swapped && !ok {
		n.Mistakef("%q cannot be swapped: it needs a %T, and its replacement is a %T", n.ID, replacement, swap)
	}
	return replacement, ok
}
