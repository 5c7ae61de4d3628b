package stream

import (
	"errors"
	"fmt"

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
// [Map], [Filter], [MapAsync], timestamps and key functions just go on. Only MapAsync works on a copy: the others send the
// record as they left it. Any other function may have changed state or emitted, so the job goes back to its last checkpoint,
// mostly twice, to leave the record out. Earlier operators keep what they did with it. A timer or a window's function loses only
// that one firing. A failure in a hook, unreadable state and a key over 64 KiB are never set aside.
//
// After 200 failures on records that it has not got past, the job fails. That is also the end of a job whose record differs on
// every replay, as when it holds the time. If a window's merge function fails, the next attempt takes the records one at a time.
//
// An operator with inputs of several types takes one FailuresTo for each. Its timers use the first.
//
// Without this option, `weir resume --skip` sets a record aside in the same way. A job that is started by hand takes
// those positions from WEIR_SKIP, one to a line.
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
