package task

import (
	"slices"

	"github.com/weirstream/weir/network"
)

// Backlog is the records that an operator holds while it waits for something
// outside the task, such as the answer to a call. It wakes the task when one is ready.
type Backlog interface {
	// Full reports whether the task must take no more input. The operator
	// interrupts the task when it fills, and may still be given a few records.
	Full() bool
	// Pinned reports whether it holds records that a restore at another
	// parallelism could put out of order. Only a periodic checkpoint may hold those.
	Pinned() bool
	// Emit emits the records that are ready, until the task is interrupted, and reports whether there were any.
	Emit() bool
	// Oldest returns what [Operator.Upstream] said when the oldest record came, if there is one.
	Oldest() (network.Progress, bool)
}

type backlog struct {
	Backlog
	operator *Operator
}

// backlogs are in the order of the chain.
type backlogs []backlog

// SetBacklog gives the operator a backlog. It must come before the operators
// downstream are set up, so that backlogs are in the order of the chain.
func (o *Operator) SetBacklog(b Backlog) { o.backlogs = append(o.backlogs, backlog{b, o}) }

// Upstream returns how far the records that reach an operator with a backlog have come.
func (o *Operator) Upstream() network.Progress {
	return o.heldBackBy(o.backlogs[:slices.IndexFunc(o.backlogs, func(b backlog) bool { return b.operator == o })])
}

// progress returns what the task can promise of its output.
func (t *Task) progress() network.Progress {
	p := t.heldBackBy(t.backlogs)
	if t.time.final {
		p.Watermark, p.Activity = t.time.parting.Watermark, t.time.parting.Activity
	}
	return p
}

func (t *Task) heldBackBy(bs backlogs) network.Progress {
	p := t.time.progress
	for _, b := range bs {
		if oldest, ok := b.Oldest(); ok {
			p = network.Progress{Watermark: min(p.Watermark, oldest.Watermark), Loaded: p.Loaded && oldest.Loaded}
		}
	}
	return p
}

func (t *Task) backlogsOf(operators []*Operator) backlogs {
	return slices.DeleteFunc(slices.Clone(t.backlogs), func(b backlog) bool { return !slices.Contains(operators, b.operator) })
}

func (t *Task) empty(bs backlogs) {
	for bs.waiting() {
		t.await(bs)
	}
}

// await emits what is ready, or else waits for a tick at most. It reports whether it emitted.
func (t *Task) await(bs backlogs) (emitted bool) {
	now := t.attend()
	emitted = bs.emit()
	if !emitted {
		t.rest(now, true)
	}
	return emitted
}

// emit starts from the end of the chain, so that none is emitted into one that is full.
func (bs backlogs) emit() (emitted bool) {
	for _, b := range slices.Backward(bs) {
		emitted = b.Emit() || emitted
		if b.Full() {
			break
		}
	}
	return emitted
}

func (bs backlogs) full() bool { return slices.ContainsFunc(bs, backlog.Full) }

func (bs backlogs) pinned() bool { return slices.ContainsFunc(bs, backlog.Pinned) }

func (bs backlogs) waiting() bool {
	return slices.ContainsFunc(bs, func(b backlog) bool {
		_, ok := b.Oldest()
		return ok
	})
}
