package task

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/internal/retry"
)

// supervisor owns a task's goroutines. It reports the first failure, under the name of the operator at fault, and then stops them all.
//
// A failure on the loop ends its goroutine where it stands, with [runtime.Goexit]. That
// unwinds through the user's code, which unlike with a panic cannot swallow it and carry on.
type supervisor struct {
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	// loopEnded is closed when the loop's goroutine has ended.
	loopEnded chan struct{}

	mailbox *Mailbox
	// operators is the task's chain. It does not change after set-up.
	operators []*Operator
	troubles  *retry.Troubles
	// localDirs are the task's folders on the TaskManager's disk.
	localDirs []string
	// report sends an event to the JobManager, from any goroutine.
	report func(*weirpb.Event)
}

func newSupervisor(mailbox *Mailbox, troubles *retry.Troubles, localDirs []string, report func(*weirpb.Event)) *supervisor {
	s := &supervisor{loopEnded: make(chan struct{}), mailbox: mailbox, troubles: troubles, localDirs: localDirs, report: report}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// run gives the loop a goroutine, and waits until that and all the task's other goroutines have ended.
func (s *supervisor) run(loop func()) {
	s.goroutines.Go(func() {
		defer close(s.loopEnded)
		defer s.cancel()
		defer s.reportPanic()
		loop()
	})
	s.goroutines.Wait()
}

// stop makes all the task's goroutines end.
func (s *supervisor) stop() {
	s.cancel()
	s.mailbox.Interrupt()
}

// exitIfStopping ends the loop's goroutine if the task must stop.
func (s *supervisor) exitIfStopping() {
	if s.ctx.Err() != nil {
		runtime.Goexit()
	}
}

// check ends the loop's goroutine if there is an error. It is for errors that no operator's code has caused.
func (s *supervisor) check(err error) {
	if err != nil {
		s.reportFailure(s.operators[0], "", err)
		runtime.Goexit()
	}
}

// where describes the record that the loop is at, if any.
func (s *supervisor) where() string {
	if where := s.operators[0].Parts.Where; where != nil {
		return where()
	}
	return ""
}

// reportPanic is deferred on the loop's goroutine.
func (s *supervisor) reportPanic() {
	value := recover()
	if value == nil {
		return
	}
	culprit := s.running()
	s.reportFailure(culprit, s.where(), culprit.withRecord(newPanicError(fmt.Sprint(value))))
}

func (s *supervisor) reportFailure(o *Operator, where string, err error) {
	if s.ctx.Err() != nil {
		return // The error is the echo of an earlier failure, or of the attempt's end.
	}
	if p, ok := errors.AsType[*panicError](err); ok {
		o.Logger().Error(fmt.Sprintf("panic: %q\n%s", printable(p.value), p.stack))
	}
	if where != "" {
		where = ", " + where
	}
	id, site := o.ID, o.Site
	if marked, ok := errors.AsType[*Error](err); ok && marked.Owner != nil {
		id, site = marked.Owner.Id, marked.Owner.Site
	}
	failure := FailureOf(fmt.Errorf("operator %q (%s)%s: %w", id, site, where, err))
	if s.isDiskFault(err) {
		failure = &weirpb.Failure{Kind: weirpb.Failure_RETRYABLE, Host: true, Message: failure.Message}
	}
	failure.Operator = id
	s.report(&weirpb.Event{Event: &weirpb.Event_Failure{Failure: failure}})
	s.stop()
}

// isDiskFault reports whether the TaskManager's disk caused err. The job then moves, and does not wait for the disk.
func (s *supervisor) isDiskFault(err error) bool { return datadir.IsDiskFault(err, s.localDirs...) }

// Context ends when the task must stop. Any goroutine may call it.
func (o *Operator) Context() context.Context { return o.supervisor.ctx }

// LoopEnded is closed when the task's loop has ended, which is just after its context ends. Any goroutine may call it.
func (o *Operator) LoopEnded() <-chan struct{} { return o.supervisor.loopEnded }

// Go runs f on a goroutine that the task waits for. An error or a panic fails the task.
func (o *Operator) Go(f func(context.Context) error) {
	o.supervisor.goroutines.Go(func() { _ = o.blame(Protect(func() error { return f(o.Context()) })) })
}

// Retry calls try until it succeeds or returns an error that is not retryable.
// Meanwhile the job's status shows what is wrong. Any goroutine may call it.
func (o *Operator) Retry(ctx context.Context, what string, try func(context.Context) error) error {
	return o.RetryCall(ctx, retry.Call{Kind: weirpb.Trouble_OPERATOR, Action: what}, try)
}

// RetryCall is Retry for a call whose kind or position is known.
func (o *Operator) RetryCall(ctx context.Context, call retry.Call, try func(context.Context) error) error {
	call.Operator = o.ID
	return retry.Do(ctx, o.supervisor.troubles, call, func(ctx context.Context) error {
		err := try(ctx)
		if err != nil && FailureOf(err).Kind == weirpb.Failure_RETRYABLE && !o.supervisor.isDiskFault(err) {
			return err
		}
		return retry.Permanent(err)
	})
}

// Fail reports an error with the current record and its key or position, and ends the loop's goroutine.
func (o *Operator) Fail(err error) {
	o.supervisor.reportFailure(o, o.supervisor.where(), o.withRecord(err))
	runtime.Goexit()
}

// Check calls Fail if there is an error.
func (o *Operator) Check(err error) {
	if err != nil {
		o.Fail(err)
	}
}

// call runs some of the operator's own code on the loop, and fails the task if that code fails.
func (o *Operator) call(f func() error) {
	o.Busy = true
	o.Check(f())
	o.Busy = false
}

// blame fails the task with an error from one of its other goroutines, and returns the error. It leaves nil alone.
func (o *Operator) blame(err error) error {
	if err != nil {
		o.supervisor.reportFailure(o, "", err)
	}
	return err
}
