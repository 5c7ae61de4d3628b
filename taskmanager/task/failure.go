package task

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/network"
)

// Error gives an error its kind of failure. The outermost one counts.
type Error struct {
	Kind weirpb.Failure_Kind
	// Skip is the position of a record that the job could be resumed without.
	Skip string
	// Restored says that it came of a record that checkpoints carry along, so that none gets the job past it.
	Restored bool
	Err      error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// HostError is a flaw of this machine, which the job would not meet on another.
type HostError struct{ Err error }

func (e HostError) Error() string { return e.Err.Error() }
func (e HostError) Unwrap() error { return e.Err }

// Fatal marks an error that another attempt would only repeat.
func Fatal(err error) error { return &Error{Kind: weirpb.Failure_FATAL, Err: err} }

// FailureOf describes an error for the JobManager.
func FailureOf(err error) *weirpb.Failure {
	failure := &weirpb.Failure{Kind: weirpb.Failure_JOB, Message: printable(err.Error())}
	if marked, ok := errors.AsType[*Error](err); ok {
		failure.Kind, failure.Skip, failure.Restored = marked.Kind, ValidText(marked.Skip), marked.Restored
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
func printable(message string) string {
	const limit = 4 << 10
	if len(message) > limit {
		message = message[:limit] + "…"
	}
	return ValidText(message)
}

// Retry calls try until it succeeds or returns an error that is not retryable.
// Meanwhile the job's status shows what is wrong.
func (o *Operator) Retry(ctx context.Context, what string, try func(context.Context) error) error {
	return o.RetryCall(ctx, retry.Call{Kind: weirpb.Trouble_OPERATOR, Action: what}, try)
}

// RetryCall is Retry for a call whose kind or position is known.
func (o *Operator) RetryCall(ctx context.Context, call retry.Call, try func(context.Context) error) error {
	call.Operator = o.ID
	return retry.Do(ctx, o.Troubles, call, func(ctx context.Context) error {
		err := try(ctx)
		if err != nil && FailureOf(err).Kind == weirpb.Failure_RETRYABLE && !o.isDiskFault(err) {
			return err
		}
		return retry.Permanent(err)
	})
}

// Fail reports an error and ends the task's goroutine. It unwinds through the
// user's code with Goexit, which unlike a panic cannot be swallowed.
func (o *Operator) Fail(err error) {
	o.report(o, o.where(), err)
	runtime.Goexit()
}

// fail is Fail for an error that is no operator's.
func (t *Task) fail(err error) {
	t.report(t.head(), "", err)
	runtime.Goexit()
}

// checkAlive ends the task's goroutine if the task must stop.
func (t *Task) checkAlive() {
	if t.ctx.Err() != nil {
		runtime.Goexit()
	}
}

func (t *Task) where() string {
	if where := t.head().Where; where != nil {
		return where()
	}
	return ""
}

// reportPanic is deferred on the task's goroutine. Calls nest down the chain,
// so the last busy operator is the one that panicked.
func (t *Task) reportPanic() {
	value := recover()
	if value == nil {
		return
	}
	culprit := t.head()
	for _, o := range slices.Backward(t.operators) {
		if o.Busy {
			culprit = o
			break
		}
	}
	t.report(culprit, t.where(), newPanicError(fmt.Sprint(value)))
}

func (t *Task) report(o *Operator, where string, err error) {
	if t.ctx.Err() != nil {
		return // It is the echo of an earlier failure, or of the attempt's end.
	}
	if p, ok := errors.AsType[*panicError](err); ok {
		o.Logger().Error(fmt.Sprintf("panic: %q\n%s", p.value, p.stack))
	}
	if where != "" {
		where = ", " + where
	}
	failure := FailureOf(fmt.Errorf("operator %q (%s)%s: %w", o.ID, o.Site, where, err))
	failure.Operator = o.ID
	if t.isDiskFault(err) {
		failure = &weirpb.Failure{Kind: weirpb.Failure_RETRYABLE, Host: true, Message: failure.Message, Operator: o.ID}
	}
	t.Report(t, &weirpb.Event{Event: &weirpb.Event_Failure{Failure: failure}})
	t.cancel()
	t.Interrupt()
}

// isDiskFault reports whether the TaskManager's disk caused err. The job then moves, and does not wait for the disk.
func (t *Task) isDiskFault(err error) bool {
	return datadir.IsDiskFault(err, t.ScratchDir, t.CopiesDir)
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
