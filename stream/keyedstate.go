package stream

import (
	"iter"

	"github.com/weirstream/weir/state"
)

// Value is one value for each key. Like all keyed state, it may be used only while a record or a timer is being handled.
type Value[T any] struct{ state *state.Value[T] }

// NewValue declares a value for each key. As with all keyed state, what you get
// from it is a copy: a change counts only once you set it.
func NewValue[T any, K comparable](s *Scope[K], name string, options ...StateOption) *Value[T] {
	if spec, ok := newSpec[T](s.Subtask, name, options); ok {
		return &Value[T]{state.NewValue(s.table, spec)}
	}
	return nil
}

// Get returns a copy of the current key's value, and whether there is one.
func (v *Value[T]) Get() (T, bool) { return v.state.Get() }

// Set stores a copy of value. Any TTL starts again.
func (v *Value[T]) Set(value T) { v.state.Set(value) }

// Update changes the value in place, which spares the decoding and encoding of Get and Set. If there is no value,
// change gets the zero value. Any TTL starts again.
//
// The value is only lent to change, which must not use this state itself. No slice, map or pointer may be shared
// between the value and anything else, so copy one that you put in, take out or emit. Strings need no copy.
func (v *Value[T]) Update(change func(value *T)) { v.state.Update(change) }

// Clear removes the value.
func (v *Value[T]) Clear() { v.state.Clear() }

// List is a list for each key.
type List[T any] struct{ state *state.List[T] }

// NewList declares a list for each key.
func NewList[T any, K comparable](s *Scope[K], name string, options ...StateOption) *List[T] {
	if spec, ok := newSpec[T](s.Subtask, name, options); ok {
		return &List[T]{state.NewList(s.table, spec)}
	}
	return nil
}

// Append adds a copy of value at the end. Its cost does not depend on the list's length.
func (l *List[T]) Append(value T) { l.state.Append(value) }

// All yields copies of the elements, oldest first. It leaves out those that the
// loop itself appends, and ends if the loop clears the list.
func (l *List[T]) All() iter.Seq[T] { return l.state.All() }

// Clear removes all elements.
func (l *List[T]) Clear() { l.state.Clear() }

// MapState is a map for each key, which keeps its entries in order.
type MapState[K comparable, V any] struct{ state *state.Map[K, V] }

// NewMap declares a map for each key. Its own keys follow the rules of [KeyBy].
func NewMap[MK comparable, V any, K comparable](s *Scope[K], name string, options ...StateOption) *MapState[MK, V] {
	key, keyOK := newMapKey[MK](s.Subtask, name)
	if spec, ok := newSpec[V](s.Subtask, name, options); ok && keyOK {
		return &MapState[MK, V]{state.NewMap(s.table, key, spec)}
	}
	return nil
}

// Get returns a copy of the value under key, and whether there is one.
func (m *MapState[K, V]) Get(key K) (value V, ok bool) { return m.state.Get(key) }

// Set stores a copy of value under key, without reading or saving the other entries again.
func (m *MapState[K, V]) Set(key K, value V) { m.state.Set(key, value) }

// Update changes the value under key in place, by the rules of [Value.Update].
func (m *MapState[K, V]) Update(key K, change func(value *V)) { m.state.Update(key, change) }

// Len returns the number of entries, in constant time. But it walks a map that has a TTL, and on Pebble it walks a
// large map once each time that the map comes back into the cache.
func (m *MapState[K, V]) Len() int { return m.state.Len() }

// DeleteRange removes the entries whose keys are at least first and below end. It decodes no value.
func (m *MapState[K, V]) DeleteRange(first, end K) { m.state.DeleteRange(first, end) }

// Delete removes the entry under key, if there is one.
func (m *MapState[K, V]) Delete(key K) { m.state.Delete(key) }

// Replace deletes the entry under old, and then stores value under key.
func (m *MapState[K, V]) Replace(old, key K, value V) { m.state.Replace(old, key, value) }

// Clear removes all entries.
func (m *MapState[K, V]) Clear() { m.state.Clear() }

// All yields copies of the entries in rising order of key. The loop may change
// the map: each step yields the entry that then follows the one before.
func (m *MapState[K, V]) All() iter.Seq2[K, V] { return m.state.All() }

// From is like [MapState.All], but starts at the first key that is not below first.
func (m *MapState[K, V]) From(first K) iter.Seq2[K, V] { return m.state.From(first) }

// Ceiling returns the first entry that [MapState.From] would yield, and whether there is one.
func (m *MapState[K, V]) Ceiling(first K) (key K, value V, ok bool) { return m.state.Ceiling(first) }

// Floor returns the last entry whose key is not above last, and whether there is one.
func (m *MapState[K, V]) Floor(last K) (key K, value V, ok bool) { return m.state.Floor(last) }

// Last returns the entry with the highest key, and whether there is one.
func (m *MapState[K, V]) Last() (key K, value V, ok bool) { return m.state.Last() }

// Backward is like [MapState.All], in falling order of key.
func (m *MapState[K, V]) Backward() iter.Seq2[K, V] { return m.state.Backward() }

// Keys yields the keys that [MapState.All] would, and decodes no value.
func (m *MapState[K, V]) Keys() iter.Seq[K] { return m.state.Keys() }

// Reducing folds the values that are added for each key into one of the same type.
type Reducing[T any] struct {
	value  *Value[T]
	reduce func(T, T) T
}

// NewReducing declares a reducing state.
func NewReducing[T any, K comparable](s *Scope[K], name string, reduce func(sofar, next T) T, options ...StateOption) *Reducing[T] {
	return &Reducing[T]{NewValue[T](s, name, options...), reduce}
}

// Add folds a value in, and returns the result so far.
func (r *Reducing[T]) Add(value T) T {
	if sofar, ok := r.value.Get(); ok {
		value = r.reduce(sofar, value)
	}
	r.value.Set(value)
	return value
}

// Get returns the result, if anything was added.
func (r *Reducing[T]) Get() (T, bool) { return r.value.Get() }

// Clear forgets what was added.
func (r *Reducing[T]) Clear() { r.value.Clear() }

// Aggregating folds the values that are added for each key into an accumulator
// of another type, which starts as its zero value.
type Aggregating[In, Acc any] struct {
	value *Value[Acc]
	add   func(Acc, In) Acc
}

// NewAggregating declares an aggregating state.
func NewAggregating[In, Acc any, K comparable](s *Scope[K], name string, add func(Acc, In) Acc, options ...StateOption) *Aggregating[In, Acc] {
	return &Aggregating[In, Acc]{NewValue[Acc](s, name, options...), add}
}

// Add folds a value in, and returns the accumulator.
func (a *Aggregating[In, Acc]) Add(value In) Acc {
	acc, _ := a.value.Get()
	acc = a.add(acc, value)
	a.value.Set(acc)
	return acc
}

// Get returns the accumulator, if anything was added.
func (a *Aggregating[In, Acc]) Get() (Acc, bool) { return a.value.Get() }

// Clear forgets what was added.
func (a *Aggregating[In, Acc]) Clear() { a.value.Clear() }
