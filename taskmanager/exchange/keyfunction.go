package exchange

import (
	"fmt"

	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/taskmanager/guard"
)

// Both ends of a keyed edge call the key function. Only the receiving operator can set a record aside,
// since the stream for failures is its own. So a sender passes it such a record, to fail on it again.

// KeyGuard describes the key function of an operator's input. stream may be nil.
func KeyGuard[T any](input int, stream func(record T, reason string)) guard.Config[T] {
	return guard.Config[T]{
		Kind: guard.Pure, Name: fmt.Sprint("key ", input), Stream: stream,
		Describe: func(record T) string { return "finding the key of " + guard.Describe(record) },
	}
}

// keyedSender returns the function that sends a record to the owner of its key.
func keyedSender[T any](s *sender[T], edge *plan.Edge, group func(T) uint16, hasStream bool) func(T) {
	config := KeyGuard[T](edge.Input, nil)
	config.Owner = edge.To.Operator
	g, outlets := guard.New(s.op, config), s.op.Outlets(edge.Number)
	catches := hasStream || g.Catches()
	return func(record T) {
		var to uint16
		if catches {
			to = groupOrFirst(group, record)
		} else {
			g.Enter(record)
			to = group(record)
			g.Leave()
		}
		s.put(outlets[keygroup.Owner(to, len(outlets))], record)
	}
}

// groupOrFirst returns a record's key group, or the first group if the key function panics.
// It tries twice, since a record that does have a key must reach no other subtask than its owner.
func groupOrFirst[T any](group func(T) uint16, record T) uint16 {
	found, ok := tryGroup(group, record)
	if !ok {
		found, _ = tryGroup(group, record)
	}
	return found
}

func tryGroup[T any](group func(T) uint16, record T) (found uint16, ok bool) {
	defer func() {
		if !ok {
			_ = recover() // The receiver reports the panic.
		}
	}()
	return group(record), true
}
