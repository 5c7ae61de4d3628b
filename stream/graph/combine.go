package graph

import (
	"slices"

	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/taskmanager/task"
)

// Combiner wraps the plain sender of a keyed edge in one that may combine records.
type Combiner[T any] func(op *task.Operator, edge *plan.Edge, sendRecord func(T)) func(T)

// Combined returns the same stream with a combiner on its edges. It must become the only input
// of its operator, which must call [Instance.SetCombinedInput].
func (s Stream[T]) Combined(combiner Combiner[T]) Stream[T] {
	s.feeds = slices.Clone(s.feeds)
	for i := range s.feeds {
		s.feeds[i].combiner = combiner
	}
	return s
}

// CombinedInput is the number of the input that takes what a [Combiner] makes. It has no edges: it shares those of the main input.
const CombinedInput = 1

// SetCombinedInput gives the operator the receiving end of [CombinedInput], whose records have the given schema.
func (i *Instance) SetCombinedInput(schema string, input task.Input) {
	if i.Rehearsing() {
		i.Node.inputSchemas = append(i.Node.inputSchemas, schema)
	}
	i.SetInput(CombinedInput, input)
}

// mayCombine reports whether the records of one of the port's edges may be combined. They may not if the operator
// sets single records aside, or if its functions could change a record that another reader is still to get.
// Nor may they if encoding changes them, since a combiner would see what the operator would not.
func (p *Port[T]) mayCombine(r reader[T]) bool {
	return r.combiner != nil && !r.to.hasFailureStream && CodecOf[T]().Transparent() && (len(p.readers) == 1 || CodecOf[T]().Plain())
}
