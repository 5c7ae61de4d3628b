package graph

import "slices"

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

// KeepReplaced keeps the set-up function of a source that a test has replaced. It returns the source's reader.
func (n *Node) KeepReplaced(setUp func(*Instance) any) { n.replaced = setUp }

// ReplacedReader returns the reader of a source that a test has replaced. The reader is set up apart from the job,
// and never opened. So mistakes in its settings do not count, such as a path that the test has left empty.
func (g *Graph) ReplacedReader(id string) (reader any) {
	n := g.nodes[slices.IndexFunc(g.nodes, func(n *Node) bool { return n.ID == id })]
	new(Graph).Add(n.Kind, id).SetUpAsHead(func(i *Instance) { reader = n.replaced(i) })
	return reader
}
