package stream

import (
	"iter"

	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/operatorstate"
)

// Table is a map that every subtask of an operator has a copy of. Only its own
// stream of updates can change it.
type Table[K comparable, V any] struct{ rows *operatorstate.Table[K, V] }

// TableWriter is a [Table] as its updates see it.
type TableWriter[K comparable, V any] struct{ *Table[K, V] }

// Updates is the stream that fills a broadcast table.
type Updates[T any] struct {
	stream    Stream[T]
	loadFirst bool
}

// Broadcast sends every record of a stream to every subtask, as updates for [NewTable].
func Broadcast[T any](in Stream[T]) Updates[T] {
	return Updates[T]{stream: Stream[T]{in.feeds.Routed(graph.Broadcast)}}
}

// LoadFirst holds the operator's other inputs until the table has all that the
// sources of its updates held when the job began.
func (u Updates[T]) LoadFirst() Updates[T] { return Updates[T]{u.stream, true} }

// NewTable declares a broadcast table, and the handler that applies each update to it.
//
// Updates that leave different subtasks arrive in no fixed order, so those for
// one key should come from one split. A checkpoint saves one subtask's copy.
func NewTable[K comparable, V, U any](scope AnyScope, name string, updates Updates[U], apply func(U, TableWriter[K, V]) error, options ...StateOption) *Table[K, V] {
	s := scope.subtask()
	key, keyOK := newMapKey[K](s, name)
	spec, ok := newOperatorSpec[V](s, name, options)
	t := &Table[K, V]{}
	input := addUnkeyedInput(s, updates.stream, true, func(update U) error { return apply(update, TableWriter[K, V]{t}) })
	if updates.loadFirst {
		s.instance.LoadFirst(input)
	}
	if ok && keyOK {
		t.rows = operatorstate.DeclareTable(s.op, input, key, spec)
	}
	return t
}

// Get returns a copy of the value of a key.
func (t *Table[K, V]) Get(key K) (value V, ok bool) { return t.rows.Get(key) }

// Len returns the number of keys.
func (t *Table[K, V]) Len() int { return t.rows.Len() }

// All yields the keys in order, with copies of their values.
func (t *Table[K, V]) All() iter.Seq2[K, V] { return t.rows.All }

// Set sets the value of a key.
func (w TableWriter[K, V]) Set(key K, value V) { w.rows.Set(key, value) }

// Delete removes a key.
func (w TableWriter[K, V]) Delete(key K) { w.rows.Delete(key) }
