package task

import (
	"slices"

	"github.com/weirstream/weir/internal/eventtime"
)

// Backlog is the records that an operator keeps while it waits for something outside
// the task, such as the answer to a call. It wakes the task when a result is ready.
type Backlog interface {
	// Full reports whether the task must take no more input. The operator
	// interrupts the task when it fills, and may still be given a few records.
	Full() bool
	// Pinned reports whether the backlog has records with no [Lane], which a restore at another
	// parallelism could put out of order. Only a periodic checkpoint may save those.
	Pinned() bool
	// Emit emits the results that are ready, until the task is interrupted. It reports whether there were any.
	Emit() bool
	// Oldest returns what [Operator.InputProgress] said when the oldest record came, if there is a record.
	Oldest() (eventtime.Progress, bool)
}

// backlogs are in the order of the chain.
type backlogs []Backlog

// limit returns the progress after the backlogs, given the progress before them.
func (bs backlogs) limit(p eventtime.Progress) eventtime.Progress {
	for _, b := range bs {
		if oldest, ok := b.Oldest(); ok {
			p = p.Behind(oldest)
		}
	}
	return p
}

// emit starts from the end of the chain, so that no backlog emits into one that is full.
func (bs backlogs) emit() (emitted bool) {
	for _, b := range slices.Backward(bs) {
		emitted = b.Emit() || emitted
		if b.Full() {
			break
		}
	}
	return emitted
}

func (bs backlogs) full() bool { return slices.ContainsFunc(bs, Backlog.Full) }

func (bs backlogs) pinned() bool { return slices.ContainsFunc(bs, Backlog.Pinned) }

// waiting reports whether any backlog has a record.
func (bs backlogs) waiting() bool {
	return slices.ContainsFunc(bs, func(b Backlog) bool {
		_, ok := b.Oldest()
		return ok
	})
}
