package operatorstate

import (
	"maps"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/taskmanager/task"
)

// Table is one subtask's copy of a broadcast table. It keeps each row encoded too, so a checkpoint encodes nothing.
type Table[K comparable, V any] struct {
	op    *task.Operator
	key   *codec.Key[K]
	value *codec.Codec[V]
	rows  map[K]*row[K, V]
	// sorted is nil after a key is added or deleted.
	sorted []*row[K, V]
}

type row[K comparable, V any] struct {
	key K
	// value is set only if its type can be handed out without a deep copy.
	value  V
	stored *item
}

// DeclareTable declares a broadcast table whose updates arrive on the given input. A checkpoint saves the copy of subtask 0.
func DeclareTable[K comparable, V any](op *task.Operator, input int, key *codec.Key[K], spec state.Spec[V]) *Table[K, V] {
	t := &Table[K, V]{op: op, key: key, value: spec.Codec, rows: map[K]*row[K, V]{}}
	updates := &task.TableInput{Input: input}
	op.Parts.TableInputs = append(op.Parts.TableInputs, updates)

	described := spec.Describe(weirpb.State_BROADCAST)
	described.MapKeySchema = key.Schema().String()
	op.Parts.States = append(op.Parts.States, task.State{
		State: described,
		Restore: func(declared *weirpb.State, subtasks []*weirpb.OperatorState) error {
			updates.Loaded = subtasks[0].GetLoaded()
			return Decode(spec, declared, subtasks[0].GetItems(), func(stored *item, value V) error {
				k, err := key.Decode(stored.Key)
				t.Set(k, value)
				return err
			})
		},
		Save: func() (*weirpb.OperatorState, error) {
			saved := &weirpb.OperatorState{Loaded: updates.Loaded}
			if op.Place.Index == 0 {
				for _, row := range t.inOrder() {
					saved.Items = append(saved.Items, row.stored)
				}
			}
			return saved, nil
		},
	})
	return t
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

// All yields the keys in order, with copies of their values. It leaves out a key that the loop has deleted.
func (t *Table[K, V]) All(yield func(K, V) bool) {
	for _, row := range t.inOrder() {
		if (t.sorted != nil || t.rows[row.key] == row) && !yield(row.key, t.valueOf(row)) {
			return
		}
	}
}

func (t *Table[K, V]) inOrder() []*row[K, V] {
	if t.sorted == nil {
		t.sorted = slices.SortedFunc(maps.Values(t.rows), func(a, b *row[K, V]) int { return slices.Compare(a.stored.Key, b.stored.Key) })
	}
	return t.sorted
}

func (t *Table[K, V]) valueOf(row *row[K, V]) (value V) {
	if t.value.Plain() {
		return row.value
	}
	t.op.Check(t.value.Decode(row.stored.Value, &value))
	return value
}

// Set sets the value of a key.
func (t *Table[K, V]) Set(key K, value V) {
	encoded, err := t.value.Append(nil, &value)
	t.op.Check(err)
	stored := &item{Key: t.key.Append(nil, key), Value: encoded}

	// The row keeps what it decodes, since the strings of an update share their batch's memory.
	r := t.rows[key]
	if r == nil {
		r = &row[K, V]{}
		r.key, err = t.key.Decode(stored.Key)
		t.op.Check(err)
		t.rows[r.key], t.sorted = r, nil
	}
	r.stored = stored
	if t.value.Plain() {
		t.op.Check(t.value.Decode(encoded, &r.value))
	}
}

// Delete removes a key.
func (t *Table[K, V]) Delete(key K) {
	delete(t.rows, key)
	t.sorted = nil
}
