package stream

import (
	"encoding/binary"
	"fmt"
	"iter"
	"time"

	"github.com/weirstream/weir/taskmanager/exchange"
	"github.com/weirstream/weir/taskmanager/guard"
)

// inputGuard describes the function that takes the records of an input.
func inputGuard[T any](s *Subtask, kind guard.Kind, input int) guard.Config[T] {
	return guard.Config[T]{Kind: kind, Name: fmt.Sprint("input ", input), Stream: recordStream[T](s)}
}

// pureGuard guards the function of an operator with one input and no state.
func pureGuard[T any](s *Subtask) *guard.Guard[T] {
	return guard.New(s.op, inputGuard[T](s, guard.Pure, 0))
}

// firingGuard describes a function that fires for the current key, and takes no record. T tells its firings apart.
func firingGuard[K comparable, T any](s *Scope[K], kind guard.Kind, name string, describe func(T) string, encode func([]byte, T) []byte) guard.Config[T] {
	config := guard.Config[T]{
		Kind: kind, Name: name, Group: s.keyed.Group,
		Describe: func(firing T) string { return describe(firing) + " of key " + exchange.DescribeKey(s.Key()) },
		Encode:   func(dst []byte, firing T) []byte { return s.keyed.Codec.Append(encode(dst, firing), s.Key()) },
	}
	if len(s.failures) > 0 {
		config.Stream = func(firing T, reason string) { s.failures[0].emitTimer(config.Describe(firing), reason) }
	}
	return config
}

// guardTimer guards a timer's callback.
func guardTimer[K comparable](s *Scope[K], name string, wall bool, callback func(at int64) error) func(at int64) {
	describe := func(at int64) string { return fmt.Sprintf("the timer %q at %s", name, showTime(at)) }
	return guard.New(s.op, firingGuard(s, guard.Handler, "timer "+name, describe, func(dst []byte, at int64) []byte {
		if wall { // A replay sets it for another time.
			return dst
		}
		return binary.AppendVarint(dst, at)
	})).Handler(callback)
}

// guardWindows guards the function that computes and emits a window's result.
// If the operator keeps the records of its windows, setAside sends them to the stream for failures, and reports whether it could.
func guardWindows[K comparable](s *Scope[K], setAside func(at span, window, reason string) bool, fire func(span)) func(span) {
	describe := func(at span) string {
		return fmt.Sprintf("the window from %s to %s", showTime(at.start), showTime(at.end))
	}
	config := firingGuard(s, guard.Window, "window", describe, func(dst []byte, at span) []byte { return at.appendIdentity(dst) })
	if onlyWindow := config.Stream; onlyWindow != nil && setAside != nil {
		config.Stream = func(at span, reason string) {
			if !setAside(at, config.Describe(at), reason) {
				onlyWindow(at, reason)
			}
		}
	}
	return guard.New(s.op, config).Handler(func(at span) error {
		fire(at)
		return nil
	})
}

// setAsideAll sends a window's records to the operator's stream for failures of their type, and reports whether it sent any.
func setAsideAll[T any](s *Subtask, records iter.Seq[T], window, reason string) (sent bool) {
	if emit := failuresOf[T](s); emit != nil {
		for record := range records {
			emit(Failed[T]{record, reason, window})
			sent = true
		}
	}
	return sent
}

func showTime(micros int64) string { return boundOf(micros).Format(time.RFC3339Nano) }
