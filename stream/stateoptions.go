package stream

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/state"
)

// StateOption adjusts a state. An [Option] is one too, for operators such as [Reduce] that take no others.
type StateOption interface {
	adjustState(*Subtask, *stateConfig)
}

type stateSetting func(*stateConfig)

func (set stateSetting) adjustState(_ *Subtask, c *stateConfig) { set(c) }
func (o Option) adjustState(s *Subtask, _ *stateConfig)         { o(s) }

type stateConfig struct {
	expires, byEventTime bool
	sparesOld            bool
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
//
// A new version of the job may change a TTL. An entry that had not expired at the restore then lasts as
// follows:
//
//   - If the TTL is longer or shorter, it lasts for the new TTL from its last write.
//   - If the TTL is removed, it lasts for ever.
//   - If the TTL is added or moved to the other clock, it lasts for the new TTL from the restore. By event
//     time with no watermark yet, it lasts until its next write sets an expiry.
func TTL(d time.Duration) StateOption {
	return stateSetting(func(c *stateConfig) { c.expires, c.ttl, c.byEventTime = true, d, false })
}

// EventTimeTTL is like [TTL], but an entry expires when the watermark is d past
// the record that wrote it. A replay of old input then gives the same result.
func EventTimeTTL(d time.Duration) StateOption {
	return stateSetting(func(c *stateConfig) { c.expires, c.ttl, c.byEventTime = true, d, true })
}

// MigrateFrom converts values that an earlier version of the job stored as Old,
// as they are restored. Adding, reordering and widening fields needs none.
//
// If the stored type fits both T and Old, the closer one is used: the one that loses the fewest fields, then
// the one with the fewest changes, and then T. So the option can stay in the code after it has done its work,
// and it never runs if Old and T have the same schema. A stored field that Old lacks is lost, and needs
// --drop-field.
func MigrateFrom[Old, T any](convert func(Old) (T, error)) StateOption {
	m, err := state.Migrate(convert)
	return stateSetting(func(c *stateConfig) { c.migrations = append(c.migrations, migration[T]{m, err}) })
}

// keptFor names the settings that give a state its meaning, so that a restore under others is refused.
func keptFor(settings string) StateOption {
	return stateSetting(func(c *stateConfig) { c.settings = settings })
}

// lapsesAfter is [EventTimeTTL] for a state that had no TTL in format 1. Its operator deletes the entries that were stored then.
func lapsesAfter(micros int64) StateOption {
	return stateSetting(func(c *stateConfig) {
		c.expires, c.ttl, c.byEventTime, c.sparesOld = true, time.Duration(micros)*time.Microsecond, true, true
	})
}

// newSpec declares a state's name, and checks its type and options.
func newSpec[T any](s *Subtask, name string, options []StateOption) (spec state.Spec[T], ok bool) {
	ok = s.instance.Declare(name)
	refuse := func(err error) {
		s.instance.RefuseHere(fmt.Errorf("state %q: %w", name, err))
		ok = false
	}
	var config stateConfig
	for _, option := range options {
		option.adjustState(s, &config)
	}
	c, err := codec.For[T]()
	if err != nil {
		refuse(err)
	}
	if config.expires && config.ttl < time.Microsecond {
		refuse(fmt.Errorf("a TTL of %v would keep nothing", config.ttl))
	}
	if config.byEventTime {
		s.instance.NeedsEventTime(fmt.Sprintf("the TTL of state %q", name))
	}
	spec = state.Spec[T]{Name: name, Codec: c, TTL: config.ttl, ByEventTime: config.byEventTime, SparesOld: config.sparesOld, Settings: config.settings}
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
		s.instance.RefuseHere(fmt.Errorf("state %q: %w", name, err))
	}
	return key, err == nil
}
