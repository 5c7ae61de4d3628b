package stream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/weirstream/weir/internal/restart"
	"github.com/weirstream/weir/stream/graph"
	"github.com/weirstream/weir/taskmanager/exchange"
	"github.com/weirstream/weir/taskmanager/guard"
)

// Option adjusts an operator.
type Option func(*Subtask)

func (s *Subtask) apply(options []Option) *Subtask {
	for _, option := range options {
		option(s)
	}
	return s
}

// Failed is a record that was set aside, and the text of the error or panic that it caused.
type Failed[T any] struct {
	Record T      `json:"record"`
	Reason string `json:"reason"`
	// Timer is set if a timer's callback or a window's function failed, and says for which key and time.
	// Record is then one of the window's records if the operator keeps those, and otherwise zero.
	Timer string `json:"timer,omitempty"`
}

// FailuresTo sets aside each record of type T that an operator's function or key function fails on, with an error or
// a panic, and sends it to a side output. Nothing that the function wrote to state or emitted for that record survives.
// The operator's counter "failed" counts such records. [Retryable] and [Fatal] errors are no fault of the record, and act as ever.
//
// [Map], [Filter], [MapAsync], timestamps and key functions just go on. Any other function may have changed state
// or emitted, so the job goes back to its last checkpoint, mostly twice, to leave the record out. After 200 such
// restarts with no checkpoint in between, the job fails.
//
// An operator with inputs of several types takes one FailuresTo for each. Its timers use the first.
func FailuresTo[T any](side *Side[Failed[T]]) Option {
	return func(s *Subtask) {
		if side == nil {
			s.Refuse(errors.New("it needs a side output for its failures: make one with NewSide"))
			return
		}
		emit := side.Emitter(s)
		added := &failureStream{emit: emit, emitTimer: func(timer, reason string) { emit(Failed[T]{Reason: reason, Timer: timer}) }}
		s.failures = append(s.failures, added)
		s.Counter(guard.FailedCounter)
		s.instance.HasFailureStream(func() error {
			if !added.used {
				return fmt.Errorf("FailuresTo takes a %T, but that is for none of the operator's inputs. A source takes RejectsTo", side)
			}
			return nil
		})
	}
}

// failureStream is one FailuresTo of an operator.
type failureStream struct {
	// emit is a func(Failed[T]), for a T of its own.
	emit      any
	emitTimer func(timer, reason string)
	// used says that the operator has an input of type T.
	used bool
}

// failuresOf returns the function that emits an operator's failures of type T, or nil.
func failuresOf[T any](s *Subtask) func(Failed[T]) {
	for _, stream := range s.failures {
		if emit, ok := stream.emit.(func(Failed[T])); ok {
			stream.used = true
			return emit
		}
	}
	return nil
}

// recordStream returns the [guard.Config.Stream] of an input.
func recordStream[T any](s *Subtask) func(record T, reason string) {
	emit := failuresOf[T](s)
	if emit == nil {
		return nil
	}
	return func(record T, reason string) { emit(Failed[T]{Record: record, Reason: reason}) }
}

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

// RestartPolicy makes the job fail once so many attempts have failed within a span of time, whatever checkpoints
// come between them. With a span of zero, an attempt counts until the next checkpoint. The default is 3 and zero.
//
// Only errors and panics of the job's own code count. Lost machines, [Retryable] errors and records that are set aside do not.
// A job that is started by hand, or in a test, fails at its first error unless it has a policy.
func (j *Job) RestartPolicy(attempts int, within time.Duration) {
	if attempts < 1 || attempts > restart.MaxAttempts || within < 0 {
		j.graph().Mistake(graph.CallSite(), fmt.Errorf("RestartPolicy needs from 1 to %d attempts, and a time that is not negative", restart.MaxAttempts))
	}
	j.graph().SetRestartPolicy(attempts, within)
}
