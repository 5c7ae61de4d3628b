package stream

import (
	"errors"
	"iter"
	"maps"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/taskmanager/task"
)

// Table is a map that every subtask of an operator has a copy of. Only its own
// stream of updates can change it.
type Table[K comparable, V any] struct {
	s     *Subtask
	key   *codec.Key[K]
	value *codec.Codec[V]
	rows  map[K]*tableRow[K, V]
	// sorted is nil after a key is added or deleted.
	sorted []*tableRow[K, V]
}

type tableRow[K comparable, V any] struct {
	key K
	// value is set only if its type can be handed out without a deep copy.
	value  V
	stored *item
}

// TableWriter is a [Table] as its updates see it.
type TableWriter[K comparable, V any] struct{ *Table[K, V] }

// Updates is the stream that fills a broadcast table.
type Updates[T any] struct {
	stream    Stream[T]
	loadFirst bool
}

// Broadcast sends every record of a stream to every subtask, as updates for [NewTable].
func Broadcast[T any](in Stream[T]) Updates[T] {
	return Updates[T]{stream: in.routed(weirpb.Edge_BROADCAST)}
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
	t := &Table[K, V]{s: s, key: key, value: spec.Codec, rows: map[K]*tableRow[K, V]{}}
	input := addInput(s, updates.stream, nil)
	if !ok || !keyOK {
		return t
	}
	s.op.SetInput(input, newReceiver(s.op, nil, guard(s, func(update U) error { return apply(update, TableWriter[K, V]{t}) })))
	load := s.op.NewLoad(input, updates.loadFirst)
	if updates.loadFirst && s.chain.planning {
		s.node.job.mustLoadAlone(s)
	}

	declared := spec.Describe(weirpb.State_BROADCAST)
	declared.MapKeySchema = key.Schema().String()
	s.op.States = append(s.op.States, task.State{
		State: declared,
		Restore: func(declared *weirpb.State, subtasks []*weirpb.OperatorState) error {
			if subtasks[0].GetLoaded() {
				load.Finish()
			}
			return decodeItems(spec, declared, subtasks[0].GetItems(), func(stored *item, value V) error {
				k, err := key.Decode(stored.Key)
				TableWriter[K, V]{t}.Set(k, value)
				return err
			})
		},
		Save: func() (*weirpb.OperatorState, error) {
			saved := &weirpb.OperatorState{Loaded: load.Done()}
			if s.Index() == 0 {
				for _, row := range t.inOrder() {
					saved.Items = append(saved.Items, row.stored)
				}
			}
			return saved, nil
		},
	})
	return t
}

// mustLoadAlone refuses a graph in which an input that is held for one table feeds another, or the same.
func (j *Job) mustLoadAlone(s *Subtask) {
	j.loadingFirst = append(j.loadingFirst, s.node)
	j.checks = append(j.checks, func() {
		plan := j.plan("")
		held := task.HeldTasks(plan, s.node.id)
		for _, n := range j.loadingFirst {
			if slices.ContainsFunc(task.LoadingTasks(plan, n.id), func(number int) bool { return slices.Contains(held, number) }) {
				s.Refuse(errors.New("LoadFirst would hold an input that a table's first load comes from: give the table a source of its own"))
			}
		}
	})
}

// Get returns a copy of the value of a key.
func (t *Table[K, V]) Get(key K) (value V, ok bool) {
	if row := t.rows[key]; row != nil {
		return t.valueOf(row), true
	}
	return value, false
}

// Len returns the number of keys.
func (t *Table[K, V]) Len() int { return len(t.rows) }

// All yields the keys in order, with copies of their values.
func (t *Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, row := range t.inOrder() {
			if (t.sorted != nil || t.rows[row.key] == row) && !yield(row.key, t.valueOf(row)) {
				return
			}
		}
	}
}

func (t *Table[K, V]) inOrder() []*tableRow[K, V] {
	if t.sorted == nil {
		t.sorted = slices.SortedFunc(maps.Values(t.rows), func(a, b *tableRow[K, V]) int { return slices.Compare(a.stored.Key, b.stored.Key) })
	}
	return t.sorted
}

func (t *Table[K, V]) valueOf(row *tableRow[K, V]) (value V) {
	if t.value.Plain() {
		return row.value
	}
	t.s.check(t.value.Decode(row.stored.Value, &value))
	return value
}

// Set sets the value of a key.
func (w TableWriter[K, V]) Set(key K, value V) {
	encoded, err := w.value.Append(nil, &value)
	w.s.check(err)
	stored := &item{Key: w.key.Append(nil, key), Value: encoded}

	// The row keeps what it decodes, since the strings of an update share their batch's memory.
	row := w.rows[key]
	if row == nil {
		row = &tableRow[K, V]{}
		row.key, err = w.key.Decode(stored.Key)
		w.s.check(err)
		w.rows[row.key], w.sorted = row, nil
	}
	if row.stored = stored; w.value.Plain() {
		w.s.check(w.value.Decode(encoded, &row.value))
	}
}

// Delete removes a key.
func (w TableWriter[K, V]) Delete(key K) {
	delete(w.rows, key)
	w.sorted = nil
}
