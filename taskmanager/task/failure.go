package task

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/network"
)

// Error gives an error its kind of failure. The outermost one counts.
type Error struct {
	Kind weirpb.Failure_Kind
	// Skip is the position of a record that the job could be resumed without.
	Skip string
	// Restored says that the error came of a record which was restored from a checkpoint. Later checkpoints
	// save that record again, so their success does not show that the job has got past the error.
	Restored bool
	// Suspect and HasStream are as in [weirpb.Failure].
	Suspect   *weirpb.Suspect
	HasStream bool
	// Owner, if set, is the operator to name. A key function runs in the operator before its own.
	Owner *weirpb.Operator
	Err   error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// HostError is a flaw of this machine, which the job would not meet on another.
type HostError struct{ Err error }

func (e HostError) Error() string { return e.Err.Error() }
func (e HostError) Unwrap() error { return e.Err }

// Fatal marks an error that another attempt would only repeat.
func Fatal(err error) error { return &Error{Kind: weirpb.Failure_FATAL, Err: err} }

// Retryable marks an error that time may mend.
func Retryable(err error) error { return &Error{Kind: weirpb.Failure_RETRYABLE, Err: err} }

// Skippable is the error for a record that the job could be resumed without, with `weir resume --skip position`.
func Skippable(position, reason string) error {
	return &Error{Kind: weirpb.Failure_FATAL, Skip: position, Err: fmt.Errorf("%s: %s", position, reason)}
}

// RetryableOrFatal reports whether an error says itself what must become of the job.
func RetryableOrFatal(err error) bool {
	kind := FailureOf(err).Kind
	return kind == weirpb.Failure_RETRYABLE || kind == weirpb.Failure_FATAL
}

// FailureOf describes an error for the JobManager.
func FailureOf(err error) *weirpb.Failure {
	failure := &weirpb.Failure{Kind: weirpb.Failure_JOB, Message: printable(err.Error())}
	if marked, ok := errors.AsType[*Error](err); ok {
		failure.Kind, failure.Skip, failure.Restored = marked.Kind, ValidText(marked.Skip), marked.Restored
		failure.Suspect, failure.HasStream = marked.Suspect, marked.HasStream
	} else if _, damaged := errors.AsType[*checkpoint.DamageError](err); damaged {
		failure.Kind = weirpb.Failure_FATAL
	} else if errors.Is(err, network.ErrLinkBroken) {
		failure.Kind = weirpb.Failure_PEER
	}
	_, failure.Host = errors.AsType[HostError](err)
	return failure
}

// ValidText makes a user's text fit for a protobuf string.
func ValidText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// printable bounds a message, which may quote a whole record.
func printable(message string) string { return Clip(message, 4<<10) }

// Clip is [ValidText] for at most the first limit bytes of a text.
func Clip(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return ValidText(text)
}

// Protect calls f, and turns a panic into an error that names its file and line.
func Protect(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = newPanicError(fmt.Sprint(value))
		}
	}()
	return f()
}

type panicError struct {
	value, site string
	stack       []byte
}

func (p *panicError) Error() string { return fmt.Sprintf("panic at %s: %s", p.site, p.value) }

// newPanicError must be called by the deferred function that recovered.
func newPanicError(value string) error {
	p := &panicError{value: value, stack: debug.Stack()}
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for more := true; more && p.site == ""; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			p.site = fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
	return p
}
