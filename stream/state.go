package stream

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/state"
)

type (
	// Value is one value for each key.
	Value[T any] = state.Value[T]
	// List is a list for each key.
	List[T any] = state.List[T]
	// MapState is a map for each key.
	MapState[K comparable, V any] = state.Map[K, V]
)

// NewValue declares a value for each key. As with all keyed state, what you get
// from it is a copy: a change counts only once you set it.
func NewValue[T any, K comparable](s *Scope[K], name string, options ...StateOption) *Value[T] {
	if spec, ok := newSpec[T](s.Subtask, name, options); ok {
		return state.NewValue(s.op.Table, spec)
	}
	return nil
}

// NewList declares a list for each key. Appending costs the same however long it is.
func NewList[T any, K comparable](s *Scope[K], name string, options ...StateOption) *List[T] {
	if spec, ok := newSpec[T](s.Subtask, name, options); ok {
		return state.NewList(s.op.Table, spec)
	}
	return nil
}

// NewMap declares a map for each key. Its own keys follow the rules of [KeyBy].
func NewMap[MK comparable, V any, K comparable](s *Scope[K], name string, options ...StateOption) *MapState[MK, V] {
	key, keyOK := newMapKey[MK](s.Subtask, name)
	if spec, ok := newSpec[V](s.Subtask, name, options); ok && keyOK {
		return state.NewMap(s.op.Table, key, spec)
	}
	return nil
}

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

// StateOption adjusts a state.
type StateOption func(*stateConfig)

type stateConfig struct {
	expires, byEventTime bool
	ttl                  time.Duration
	settings             string
	migrations           []any // each a migration[T], for the T of its own function
}

type migration[T any] struct {
	migrate state.Migration[T]
	err     error
}

// TTL makes each value, list element or map entry of a keyed state expire when
// d has passed on the wall clock since it was written.
func TTL(d time.Duration) StateOption {
	return func(c *stateConfig) { c.expires, c.ttl, c.byEventTime = true, d, false }
}

// EventTimeTTL is like [TTL], but an entry expires when the watermark is d past
// the record that wrote it. A replay of old input then gives the same result.
func EventTimeTTL(d time.Duration) StateOption {
	return func(c *stateConfig) { c.expires, c.ttl, c.byEventTime = true, d, true }
}

// MigrateFrom converts values that an earlier version of the job stored as Old,
// as they are restored. Adding, reordering and widening fields needs none.
func MigrateFrom[Old, T any](convert func(Old) (T, error)) StateOption {
	m, err := state.Migrate(convert)
	return func(c *stateConfig) { c.migrations = append(c.migrations, migration[T]{m, err}) }
}

// keptFor names the settings that give a state its meaning, so that a restore under others is refused.
func keptFor(settings string) StateOption { return func(c *stateConfig) { c.settings = settings } }

// newSpec declares a state's name, and checks its type and options.
func newSpec[T any](s *Subtask, name string, options []StateOption) (spec state.Spec[T], ok bool) {
	ok = s.declare(name)
	refuse := func(err error) {
		s.refuseHere(fmt.Errorf("state %q: %w", name, err))
		ok = false
	}
	var config stateConfig
	for _, option := range options {
		option(&config)
	}
	c, err := codec.For[T]()
	if err != nil {
		refuse(err)
	}
	if config.expires && config.ttl < time.Microsecond {
		refuse(fmt.Errorf("a TTL of %v would keep nothing", config.ttl))
	}
	if config.byEventTime {
		s.needsEventTime(fmt.Sprintf("the TTL of state %q", name))
	}
	spec = state.Spec[T]{Name: name, Codec: c, TTL: config.ttl, ByEventTime: config.byEventTime, Settings: config.settings}
	for _, untyped := range config.migrations {
		if m, fits := untyped.(migration[T]); !fits {
			refuse(fmt.Errorf("its migration must return %T", *new(T)))
		} else if m.err != nil {
			refuse(m.err)
		} else {
			spec.Migrations = append(spec.Migrations, m.migrate.Through(s.op.Migrate))
		}
	}
	return spec, ok
}

func newMapKey[K comparable](s *Subtask, name string) (*codec.Key[K], bool) {
	key, err := codec.KeyFor[K]()
	if err != nil {
		s.refuseHere(fmt.Errorf("state %q: %w", name, err))
	}
	return key, err == nil
}
