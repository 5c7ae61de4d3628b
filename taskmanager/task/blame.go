package task

import (
	"errors"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/state"
)

// Guard knows which record one of the user's functions is working on. See package guard.
type Guard interface {
	// Depth returns zero unless the function is running. Of an operator's guards, the deepest is called by the others.
	Depth() int
	// Blame adds the current record to an error.
	Blame(error) error
}

// runningGuard returns the guard of the operator's innermost function that is running, or nil.
func (o *Operator) runningGuard() (innermost Guard) {
	depth := 0
	for _, g := range o.Parts.Guards {
		if g.Depth() > depth {
			innermost, depth = g, g.Depth()
		}
	}
	return innermost
}

// withRecord adds to an error the record that the operator is working on, if there is one.
func (o *Operator) withRecord(err error) error {
	if g := o.runningGuard(); g != nil {
		return g.Blame(err)
	}
	return err
}

// running returns the operator whose code the loop is in. Calls nest down the chain, so that is the last one that is busy.
func (s *supervisor) running() *Operator {
	for _, o := range slices.Backward(s.operators) {
		if o.Busy || o.runningGuard() != nil {
			return o
		}
	}
	return s.operators[0]
}

// BlamesRecord reports whether the current record may be the cause of an error. It is not if the error is marked in any way,
// or if the state's store could not be read.
func BlamesRecord(err error) bool {
	failure := FailureOf(err)
	return failure.Kind == weirpb.Failure_JOB && !failure.Host && !errors.Is(err, state.ErrStore)
}

// KeyOfInput returns a function that describes the key which is current in the chain
// now, or nil if there is none. Any goroutine may call that function, at any later time.
func (o *Operator) KeyOfInput() func() string {
	if key := o.supervisor.operators[0].Parts.Key; key != nil {
		return key()
	}
	return nil
}

// WarnAfter shows a call as a trouble if it is still under way after d. Call end when it has returned. Any goroutine may call both.
func (o *Operator) WarnAfter(d time.Duration, call retry.Call, why func() error) (end func()) {
	call.Operator = o.ID
	return o.supervisor.troubles.After(d, call, why)
}
